// Fast kernels for the ops on which the stock evaluator spends its time.
//
// Each is a plain loop on one thread, and shares no code with XLA's passes or code generators.
// tests/reference/test_kernels.py holds each to the stock evaluator's bits, with four exceptions:
// which NaN comes out; large matrix products (dot.h); padding under an infinite kernel
// (convolution.h); and subnormals, which the stock evaluator flushes on its thread pool.

#pragma once

#include "convolution.h"
#include "dot.h"
#include "elementwise.h"
#include "fast_nudge.h"
#include "indexing.h"
#include "movement.h"
#include "reduction.h"
#include "sort.h"

namespace xla_golden {

using Kernel = Result (*)(const HloInstruction&, const Operands&);

// The kernels that copy bytes, and so need the result to have the type of the operands.
inline Kernel CopyingKernel(HloOpcode opcode) {
  switch (opcode) {
    case HloOpcode::kBroadcast: return Broadcast;
    case HloOpcode::kConcatenate: return Concatenate;
    case HloOpcode::kCopy: return CopyArray;
    case HloOpcode::kDynamicSlice: return DynamicSlice;
    case HloOpcode::kDynamicUpdateSlice: return DynamicUpdateSlice;
    case HloOpcode::kGather: return Gather;
    case HloOpcode::kPad: return Pad;
    case HloOpcode::kReshape: return Reshape;
    case HloOpcode::kReverse: return Reverse;
    case HloOpcode::kScatter: return Scatter;
    case HloOpcode::kSelectAndScatter: return SelectAndScatter;
    case HloOpcode::kSlice: return Slice;
    case HloOpcode::kTranspose: return Transpose;
    default: return nullptr;
  }
}

inline Kernel KernelFor(const HloInstruction& hlo) {
  if (Kernel kernel = CopyingKernel(hlo.opcode())) {
    const bool copies_all =
        hlo.opcode() == HloOpcode::kConcatenate || hlo.opcode() == HloOpcode::kPad;
    for (int i = 0; i < (copies_all ? hlo.operand_count() : 1); ++i) {
      if (hlo.operand(i)->shape().element_type() != hlo.shape().element_type()) return nullptr;
    }
    return kernel;
  }
  switch (hlo.opcode()) {
    case HloOpcode::kConvolution: return Convolution;
    case HloOpcode::kDot: return Dot;
    case HloOpcode::kIota: return Iota;
    case HloOpcode::kReduce: return Reduce;
    case HloOpcode::kReduceWindow: return ReduceWindow;
    case HloOpcode::kSort: return Sort;
    default: return hlo.IsElementwise() ? Elementwise : nullptr;
  }
}

// The value of an instruction, in its layout. Empty if no kernel covers it.
inline Result RunKernel(const HloInstruction& hlo, const Operands& operands, Noise& noise) {
  const Shape& shape = hlo.shape();
  if (shape.IsTuple() ? !absl::c_all_of(shape.tuple_shapes(), IsPlain) : !IsPlain(shape)) {
    return std::nullopt;
  }
  for (int i = 0; i < operands.size(); ++i) {
    if (!IsPlain(operands[i].shape()) || !IsPlain(hlo.operand(i)->shape())) return std::nullopt;
  }
  Result result;
  if (hlo.IsCustomCall(kNudgeTarget)) {
    result = FastNudge(noise, hlo, operands);
  } else if (Kernel kernel = KernelFor(hlo)) {
    result = kernel(hlo, operands);
  }
  if (result && shape.IsArray() && !HasLayoutOf(shape, *result))
    return Materialized(shape, *result);
  return result;
}

}  // namespace xla_golden
