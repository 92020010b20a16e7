// A C interface to the HloEvaluator in the installed TensorFlow wheel, for ctypes.

#include <atomic>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "nudge.h"
#include "reply.h"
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
#include "xla/service/topk_rewriter.h"
#include "xla/service/triangular_solve_expander.h"

namespace xla_golden {
namespace {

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
  Arguments arguments(*module, buffers);
  auto result = Evaluator(&run).Evaluate(*module->entry_computation(), arguments.literals);
  if (!result.ok()) return result.status();
  reply.numbers = {static_cast<double>(run.work)};
  return SetResults(std::move(*result), reply);
}

absl::Status Cost(HloModule* module, Reply& reply) {
  HloCostAnalysis analysis([](const Shape& shape) { return ShapeUtil::ByteSizeOf(shape, 8); });
  absl::Status status = module->entry_computation()->Accept(&analysis);
  reply.numbers = {analysis.flop_count(), analysis.bytes_accessed()};
  return status;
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

}  // extern "C"
#pragma GCC visibility pop

}  // namespace xla_golden
