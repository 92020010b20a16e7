// A C interface to the HloEvaluator in the installed TensorFlow wheel, for ctypes.
// Every entry point returns a Reply, which the caller reads and then frees.

#include <atomic>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "nudge.h"
#include "xla/hlo/evaluator/hlo_evaluator.h"
#include "xla/hlo/transforms/expanders/cholesky_expander.h"
#include "xla/hlo/transforms/expanders/dot_decomposer.h"
#include "xla/hlo/transforms/expanders/dynamic_index_splitter.h"
#include "xla/hlo/transforms/expanders/eigh_expander.h"
#include "xla/hlo/transforms/expanders/optimization_barrier_expander.h"
#include "xla/hlo/transforms/expanders/qr_expander.h"
#include "xla/hlo/transforms/expanders/rng_bit_generator_expander.h"
#include "xla/service/batchnorm_expander.h"
#include "xla/service/dynamic_padder.h"
#include "xla/service/hlo_cost_analysis.h"
#include "xla/service/hlo_verifier.h"
#include "xla/service/topk_rewriter.h"
#include "xla/service/triangular_solve_expander.h"

namespace xla_golden {
namespace {

using namespace xla;

struct Reply {
  std::string error;
  std::string bytes;
  std::vector<Literal> arrays;
  std::vector<double> numbers;
};

// A literal over the caller's row-major buffer. The evaluator takes no BorrowingLiteral.
class Borrowed : public Literal {
 public:
  Borrowed(const Shape& shape, char* data) : Literal(shape, /*allocate_arrays=*/false) {
    mutable_root_piece().set_buffer(data);
  }
  ~Borrowed() override { mutable_root_piece().set_buffer(nullptr); }
};

// What all the nested evaluators of one run share.
struct Run {
  Noise noise;
  int64_t work_limit;
  absl::flat_hash_set<const HloInstruction*> loop_conditions;
  std::atomic<int64_t> work{0};
};

// Roughly the nanoseconds that an instruction takes. Counted rather than timed, so that
// whatever is decided from it is the same on every machine.
int64_t Work(const HloInstruction& hlo) {
  if (!hlo.shape().IsArray() || hlo.operand_count() == 0) return 200;
  double each = 10;
  if (hlo.opcode() == HloOpcode::kDot) {
    const Shape& lhs = hlo.operand(0)->shape();
    each = lhs.element_type() == F32 && lhs.dimensions().size() == 2 ? 0.1 : 10;
    for (int64_t d : hlo.dot_dimension_numbers().lhs_contracting_dimensions()) {
      each *= lhs.dimensions(d);
    }
  } else if (hlo.opcode() == HloOpcode::kConvolution) {
    const Shape& kernel = hlo.operand(1)->shape();
    int64_t features = hlo.convolution_dimension_numbers().kernel_output_feature_dimension();
    each = 10.0 * ShapeUtil::ElementsIn(kernel) / std::max<int64_t>(1, kernel.dimensions(features));
  }
  return 200 + each * ShapeUtil::ElementsIn(hlo.shape());
}

// The padder hands back dynamic results as (padded data, the size of each dimension).
Literal SliceToDynamic(const HloInstruction* call, absl::Span<const Literal*> operands) {
  Literal result(call->shape());
  Literal data = operands[0]->Relayout(result.shape().layout());
  std::memcpy(result.untyped_data(), data.untyped_data(), data.size_bytes());
  for (size_t d = 0; d + 1 < operands.size(); ++d) {
    if (call->shape().is_dynamic_dimension(d)) {
      result.SetDynamicSize(d, operands[d + 1]->Get<int32_t>({}));
    }
  }
  return result;
}

// HloEvaluator itself, with a count of its work so that a runaway loop can be stopped.
class Evaluator : public HloEvaluator {
 public:
  explicit Evaluator(Run* run) : run_(run) {
    set_use_fast_path(true);
    set_custom_call_handler([run](const HloInstruction* call,
                                  absl::Span<const Literal*> operands) -> absl::StatusOr<Literal> {
      const std::string& target = call->custom_call_target();
      if (target == "SliceToDynamic") return SliceToDynamic(call, operands);
      if (target == "xla_golden.nudge") return Nudge(run->noise, *call, operands);
      return absl::UnimplementedError("the interpreter has no custom call " + target);
    });
  }

  std::unique_ptr<HloEvaluator> CreateEmbedded(int64_t) override {
    return std::make_unique<Evaluator>(run_);
  }

  absl::Status Postprocess(const HloInstruction* hlo) override {
    int64_t work = run_->work.fetch_add(Work(*hlo), std::memory_order_relaxed);
    // Only loops pass an error up; inside a reducer, XLA would abort on it.
    if (run_->work_limit && work > run_->work_limit && run_->loop_conditions.contains(hlo)) {
      return absl::ResourceExhaustedError("a loop ran past the work limit");
    }
    return HloEvaluator::Postprocess(hlo);
  }

 private:
  Run* run_;
};

using Module = std::unique_ptr<HloModule>;

absl::StatusOr<Module> Load(const char* bytes, int64_t size) {
  HloModuleProto proto;
  if (!proto.ParseFromArray(bytes, size)) return absl::InvalidArgumentError("not an HLO module");
  auto config = HloModule::CreateModuleConfigFromProto(proto, DebugOptions());
  if (!config.ok()) return config.status();
  return HloModule::CreateFromProto(proto, *config);
}

template <typename... Passes>
absl::Status RunPasses(HloModule* module, Passes&&... passes) {
  for (HloPassInterface* pass : {static_cast<HloPassInterface*>(&passes)...}) {
    absl::Status status = pass->Run(module, {}).status();
    if (!status.ok()) return status;
  }
  return absl::OkStatus();
}

HloVerifier Verifier() {
  return HloVerifier(/*layout_sensitive=*/false, /*allow_mixed_precision=*/true);
}

// Without these passes the evaluator refuses some ops, and silently ignores dynamic sizes.
absl::Status Prepare(HloModule* module, Reply& reply) {
  absl::Status status = RunPasses(
      module, Verifier(), TopkDecomposer(), DynamicIndexSplitter(),
      RngBitGeneratorExpander(RandomAlgorithm::RNG_PHILOX), QrExpander(), EighExpander(),
      CholeskyExpander(), TriangularSolveExpander(), BatchNormExpander(true, true, true),
      OptimizationBarrierExpander(), DynamicPadder(), DotDecomposer());
  if (status.ok()) reply.bytes = module->ToProto().SerializeAsString();
  return status;
}

absl::Status Evaluate(HloModule* module, char** buffers, Run& run, Reply& reply) {
  absl::Status verified = RunPasses(module, Verifier());
  if (!verified.ok()) return verified;
  for (const HloComputation* computation : module->computations()) {
    for (const HloInstruction* hlo : computation->instructions()) {
      if (hlo->opcode() != HloOpcode::kWhile) continue;
      run.loop_conditions.insert(hlo->while_condition()->root_instruction());
    }
  }
  std::vector<std::unique_ptr<Borrowed>> borrowed;
  std::vector<const Literal*> arguments;
  for (const HloInstruction* parameter : module->entry_computation()->parameter_instructions()) {
    Shape shape = LayoutUtil::GetWithDefaultLayout(parameter->shape());
    borrowed.push_back(std::make_unique<Borrowed>(shape, buffers[arguments.size()]));
    arguments.push_back(borrowed.back().get());
  }
  auto result = Evaluator(&run).Evaluate(*module->entry_computation(), arguments);
  if (!result.ok()) return result.status();
  if (result->shape().IsTuple()) {
    reply.arrays = result->DecomposeTuple();
  } else {
    reply.arrays.push_back(std::move(*result));
  }
  for (Literal& array : reply.arrays) {
    if (!array.shape().IsArray()) return absl::UnimplementedError("a result is not an array");
    if (array.shape().is_dynamic()) array = array.ToStatic();
    if (!IsRowMajor(array)) array = RowMajor(array);
  }
  reply.numbers = {static_cast<double>(run.work)};
  return absl::OkStatus();
}

absl::Status Cost(HloModule* module, Reply& reply) {
  HloCostAnalysis analysis([](const Shape& shape) { return ShapeUtil::ByteSizeOf(shape, 8); });
  absl::Status status = module->entry_computation()->Accept(&analysis);
  reply.numbers = {analysis.flop_count(), analysis.bytes_accessed()};
  return status;
}

template <typename Action>
Reply* Answer(const char* bytes, int64_t size, Action action) {
  auto* reply = new Reply;
  absl::StatusOr<Module> module = Load(bytes, size);
  absl::Status status = module.ok() ? action(module->get(), *reply) : module.status();
  if (!status.ok()) reply->error = status.message().empty() ? "failed" : status.message();
  return reply;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void* xg_prepare(const char* bytes, int64_t size) { return Answer(bytes, size, Prepare); }

void* xg_cost(const char* bytes, int64_t size) { return Answer(bytes, size, Cost); }

void* xg_evaluate(const char* bytes, int64_t size, char** buffers, int64_t work_limit,
                  int64_t seed, int64_t mirror, int64_t flush) {
  Run run{Noise{static_cast<uint64_t>(seed), mirror != 0, flush != 0}, work_limit};
  return Answer(bytes, size, [&](HloModule* module, Reply& reply) {
    return Evaluate(module, buffers, run, reply);
  });
}

const char* xg_error(void* reply) { return static_cast<Reply*>(reply)->error.c_str(); }

double xg_number(void* reply, int64_t i) { return static_cast<Reply*>(reply)->numbers[i]; }

const char* xg_bytes(void* reply, int64_t* size) {
  *size = static_cast<Reply*>(reply)->bytes.size();
  return static_cast<Reply*>(reply)->bytes.data();
}

// Fills `shape` with the element type, the rank and the dimensions; null after the last array.
const void* xg_array(void* reply, int64_t i, int64_t* shape) {
  auto& arrays = static_cast<Reply*>(reply)->arrays;
  if (i >= static_cast<int64_t>(arrays.size())) return nullptr;
  *shape++ = arrays[i].shape().element_type();
  *shape++ = arrays[i].shape().dimensions().size();
  for (int64_t size : arrays[i].shape().dimensions()) *shape++ = size;
  return arrays[i].size_bytes() ? arrays[i].untyped_data() : reply;
}

void xg_free(void* reply) { delete static_cast<Reply*>(reply); }

}  // extern "C"
#pragma GCC visibility pop

}  // namespace xla_golden
