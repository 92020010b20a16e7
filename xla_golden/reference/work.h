// A measure of the work in a run. It is counted from shapes rather than timed, so whatever is
// decided from it is the same on every machine, with the kernels and without them.
//
// A unit is roughly a nanosecond with the kernels. The stock evaluator takes up to 1,000 times
// as long, and the time limits in budgets.py allow 2,000.

#pragma once

#include <cmath>

#include "reply.h"

namespace xla_golden {

// Whether an instruction applies a scalar computation over and over.
inline bool IsCombiner(const HloInstruction& hlo) {
  switch (hlo.opcode()) {
    case HloOpcode::kMap:
    case HloOpcode::kReduce:
    case HloOpcode::kReduceWindow:
    case HloOpcode::kScatter:
    case HloOpcode::kSelectAndScatter:
    case HloOpcode::kSort: return true;
    default: return false;
  }
}

inline double Elements(const Shape& shape) {
  if (shape.IsArray()) return ShapeUtil::ElementsIn(shape);
  return shape.IsTuple() && !shape.tuple_shapes().empty() ? Elements(shape.tuple_shapes(0)) : 0;
}

// About how often a combiner applies its computation.
inline double Applications(const HloInstruction& hlo) {
  const Shape& input = hlo.operand(0)->shape();
  auto taps = [&] {
    double count = 1;
    for (const WindowDimension& each : hlo.window().dimensions()) count *= each.size();
    return count;
  };
  switch (hlo.opcode()) {
    case HloOpcode::kReduceWindow: return Elements(hlo.shape()) * taps();
    case HloOpcode::kSelectAndScatter: return Elements(hlo.operand(1)->shape()) * taps();
    case HloOpcode::kScatter: return Elements(hlo.operands().back()->shape());
    case HloOpcode::kSort:
      return Elements(input) * (1 + std::ilogb(1.0 + input.dimensions(hlo.dimensions()[0])));
    default: return Elements(input);
  }
}

// How many products a dot or a convolution sums for each element of its result.
inline double Terms(const HloInstruction& hlo) {
  const Shape& rhs = hlo.operand(1)->shape();
  if (hlo.opcode() == HloOpcode::kConvolution) {
    int64_t features = hlo.convolution_dimension_numbers().kernel_output_feature_dimension();
    return Elements(rhs) / std::max<int64_t>(1, rhs.dimensions(features));
  }
  double terms = 1;
  for (int64_t axis : hlo.dot_dimension_numbers().rhs_contracting_dimensions()) {
    terms *= rhs.dimensions(axis);
  }
  return terms;
}

// The work of one instruction. That of a combiner includes its computations; that of a call or a
// loop does not.
inline int64_t Work(const HloInstruction& hlo) {
  constexpr double kPerInstruction = 1000, kPerProduct = 0.1, kPerScalarOp = 4;
  if (hlo.operand_count() == 0) return kPerInstruction;
  double work = hlo.shape().IsArray() ? Elements(hlo.shape()) : 0;
  if (hlo.opcode() == HloOpcode::kDot || hlo.opcode() == HloOpcode::kConvolution) {
    work += work * Terms(hlo) * kPerProduct;
  } else if (IsCombiner(hlo)) {
    for (const HloComputation* computation : hlo.called_computations()) {
      work += Applications(hlo) * computation->instruction_count() * kPerScalarOp;
    }
  }
  return kPerInstruction + work;
}

}  // namespace xla_golden
