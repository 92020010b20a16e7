// A C interface to the HloEvaluator in the installed TensorFlow wheel, for ctypes.

#include "evaluator.h"
#include "reply.h"
#include "xla/service/hlo_cost_analysis.h"

// XLA's passes, wherever this version keeps them.
#include "batchnorm_expander.h"
#include "cholesky_expander.h"
#include "dot_decomposer.h"
#include "dynamic_index_splitter.h"
#include "dynamic_padder.h"
#include "eigh_expander.h"
#include "optimization_barrier_expander.h"
#include "qr_expander.h"
#include "rng_bit_generator_expander.h"
#include "topk_rewriter.h"
#include "triangular_solve_expander.h"

namespace xla_golden {
namespace {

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

// A line for each branch that did not run. One that only passes values on has nothing to check.
std::string UnreachedBranches(const HloModule& module, const Run& run) {
  auto computes = [](const HloInstruction* hlo) {
    return hlo->operand_count() > 0 && hlo->opcode() != HloOpcode::kTuple &&
           hlo->opcode() != HloOpcode::kGetTupleElement && hlo->opcode() != HloOpcode::kReshape;
  };
  std::string lines;
  for (const HloComputation* computation : module.computations()) {
    for (const HloInstruction* hlo : computation->instructions()) {
      if (hlo->opcode() != HloOpcode::kConditional) continue;
      const bool is_boolean = hlo->operand(0)->shape().element_type() == PRED;
      for (int i = 0; i < hlo->branch_count(); ++i) {
        const HloComputation* branch = hlo->branch_computation(i);
        if (run.entered.contains(branch) || absl::c_none_of(branch->instructions(), computes)) continue;
        const std::string& name = hlo->metadata().op_name();
        absl::StrAppend(&lines,
                        is_boolean ? (i ? "the false branch" : "the true branch") : absl::StrCat("branch ", i),
                        " of `", name.empty() ? hlo->name() : name, "`\n");
      }
    }
  }
  return lines;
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
  reply.numbers = {static_cast<double>(run.work), static_cast<double>(run.kernel_calls),
                   static_cast<double>(run.past_work_limit)};
  if (run.past_work_limit) return absl::OkStatus();
  if (!result.ok()) return result.status();
  reply.bytes = UnreachedBranches(*module, run);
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
                  int64_t seed, int64_t mirror, int64_t flush, int64_t stock,
                  ProbeCallback on_probe) {
  const Noise noise{static_cast<uint64_t>(seed), mirror != 0, flush != 0};
  Run run{noise, work_limit, stock != 0, on_probe};
  return Answer(bytes, size, [&](HloModule* module, Reply& reply) {
    return Evaluate(module, buffers, run, reply);
  });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace xla_golden
