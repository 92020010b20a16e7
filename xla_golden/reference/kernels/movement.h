// The ops that only move elements, of any type, by copying between strided views.

#pragma once

#include "elementwise.h"
#include "xla/hlo/ir/hlo_instructions.h"

namespace xla_golden {

inline Result Broadcast(const HloInstruction& hlo, const Operands& operands) {
  const View operand(operands[0]);
  View from(operand.data, operand.width, SizesOf(hlo.shape()));
  from.strides.assign(from.rank(), 0);
  for (int64_t axis = 0; axis < operand.rank(); ++axis) {
    if (operand.sizes[axis] != from.sizes[hlo.dimensions()[axis]]) return std::nullopt;
    from.strides[hlo.dimensions()[axis]] = operand.strides[axis];
  }
  return Materialized(hlo.shape(), from);
}

inline Result Transpose(const HloInstruction& hlo, const Operands& operands) {
  return Materialized(hlo.shape(), View(operands[0]).Axes(ToDims(hlo.dimensions())));
}

inline Result CopyArray(const HloInstruction&, const Operands& operands) {
  return operands.Take(0);
}

inline Result Reshape(const HloInstruction& hlo, const Operands& operands) {
  const View from(operands[0]);
  const Dims sizes = SizesOf(hlo.shape());
  if (sizes == from.sizes) return operands.Take(0);
  Literal result = NewArray(hlo.shape().element_type(), sizes);
  Copy(View(BytesOf(result), from.width, from.sizes), from);
  return result;
}

inline Result Reverse(const HloInstruction& hlo, const Operands& operands) {
  View from(operands[0]);
  for (int64_t axis : hlo.dimensions())
    from.Slice(axis, from.sizes[axis] - 1, from.sizes[axis], -1);
  return Materialized(hlo.shape(), from);
}

inline Result Slice(const HloInstruction& hlo, const Operands& operands) {
  View from(operands[0]);
  for (int64_t axis = 0; axis < from.rank(); ++axis) {
    from.Slice(axis, hlo.slice_starts(axis), hlo.shape().dimensions(axis), hlo.slice_strides(axis));
  }
  return Materialized(hlo.shape(), from);
}

inline Result Concatenate(const HloInstruction& hlo, const Operands& operands) {
  Literal result(hlo.shape());
  const int64_t axis = hlo.concatenate_dimension();
  int64_t start = 0;
  for (int i = 0; i < operands.size(); ++i) {
    View to(result), from(operands[i]);
    to.Slice(axis, start, from.sizes[axis]);
    Copy(to, from);
    start += from.sizes[axis];
  }
  return result;
}

inline Result Pad(const HloInstruction& hlo, const Operands& operands) {
  Literal result(hlo.shape());
  View to(result), from(operands[0]);
  Fill(to, operands[1]);
  for (int64_t axis = 0; axis < to.rank(); ++axis) {
    const auto& padding = hlo.padding_config().dimensions(axis);
    const int64_t low = padding.edge_padding_low(), step = padding.interior_padding() + 1;
    // Element i lands at low + i * step. Negative padding cuts some off at either end.
    auto landing_before = [&](int64_t position) {
      return std::clamp<int64_t>((position - low + step - 1) / step, 0, from.sizes[axis]);
    };
    const int64_t first = landing_before(0), count = landing_before(to.sizes[axis]) - first;
    if (count == 0) return result;
    from.Slice(axis, first, count);
    to.Slice(axis, low + first * step, count, step);
  }
  Copy(to, from);
  return result;
}

// The start of each axis of a dynamic slice, from the operands that begin at `first`.
inline std::optional<Dims> StartIndices(const Operands& operands, int first) {
  Dims starts;
  for (int i = first; i < operands.size(); ++i) {
    if (!ShapeUtil::IsScalar(operands[i].shape())) return std::nullopt;
    starts.push_back(*operands[i].GetIntegralAsS64({}));
  }
  return starts;
}

// The box of these sizes at `starts`, moved as far as it takes to lie inside the view.
inline View ClampedBox(View view, const Dims& starts, const Dims& sizes) {
  for (int64_t axis = 0; axis < view.rank(); ++axis) {
    view.Slice(axis, std::clamp<int64_t>(starts[axis], 0, view.sizes[axis] - sizes[axis]),
               sizes[axis]);
  }
  return view;
}

inline Result DynamicSlice(const HloInstruction& hlo, const Operands& operands) {
  std::optional<Dims> starts = StartIndices(operands, 1);
  if (!starts) return std::nullopt;
  return Materialized(hlo.shape(), ClampedBox(operands[0], *starts, SizesOf(hlo.shape())));
}

inline Result DynamicUpdateSlice(const HloInstruction& hlo, const Operands& operands) {
  std::optional<Dims> starts = StartIndices(operands, 2);
  if (!starts || TypeOf(operands[1]) != TypeOf(operands[0])) return std::nullopt;
  Literal result = operands.Take(0);
  const View update(operands[1]);
  Copy(ClampedBox(result, *starts, update.sizes), update);
  return result;
}

inline Result Iota(const HloInstruction& hlo, const Operands&) {
  const Shape& shape = hlo.shape();
  if (!HasLoops(shape.element_type())) return std::nullopt;
  const int64_t axis = static_cast<const HloIotaInstruction&>(hlo).iota_dimension();
  Literal counting = NewArray(S64, {shape.dimensions(axis)});
  std::iota(counting.data<int64_t>().begin(), counting.data<int64_t>().end(), int64_t{0});
  counting = ToType(std::move(counting), shape.element_type());
  View from(BytesOf(counting), WidthOf(shape.element_type()), SizesOf(shape));
  from.strides.assign(from.rank(), 0);
  from.strides[axis] = 1;
  return Materialized(shape, from);
}

}  // namespace xla_golden
