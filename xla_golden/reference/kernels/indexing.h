// Gather and scatter, a whole slice at a time.

#pragma once

#include "elementwise.h"

namespace xla_golden {

// How an array of indices says where each slice starts in the operand.
struct IndexMap {
  int64_t vector_axis;      // of the indices: the components of one index
  Dims operand_axes;        // the axis that each component is for
  Dims indices_batch_axes;  // the position along each of these is also the start
  Dims operand_batch_axes;  // along this axis of the operand
};

// The start of every slice, as a row of `rank` numbers. `order` permutes the axes of the indices
// other than the vector axis, and the rows come in row-major order of the result.
inline Dims SliceStarts(const Literal& indices, const IndexMap& map, int64_t rank,
                        const Dims& order) {
  const AsType wide(indices, {S64});
  const View all = wide.view();
  const Dims axes = Picked(OtherAxes(all.rank(), {map.vector_axis}), order);
  const View positions = all.Axes(axes);
  const Dims offsets = positions.Offsets();
  const int64_t component_stride = map.vector_axis < all.rank() ? all.strides[map.vector_axis] : 0;
  auto* values = reinterpret_cast<const int64_t*>(all.data);

  Dims starts(offsets.size() * rank);
  for (size_t c = 0; c < map.operand_axes.size(); ++c) {
    for (size_t i = 0; i < offsets.size(); ++i) {
      starts[i * rank + map.operand_axes[c]] = values[offsets[i] + c * component_stride];
    }
  }
  for (size_t b = 0; b < map.operand_batch_axes.size(); ++b) {
    View counter = positions;  // its offsets are the positions along one axis
    for (size_t i = 0; i < axes.size(); ++i)
      counter.strides[i] = axes[i] == map.indices_batch_axes[b];
    const Dims along = counter.Offsets();
    for (size_t i = 0; i < along.size(); ++i)
      starts[i * rank + map.operand_batch_axes[b]] = along[i];
  }
  return starts;
}

// A slice that would stick out of the operand is moved inside.
inline Result Gather(const HloInstruction& hlo, const Operands& operands) {
  const auto& numbers = hlo.gather_dimension_numbers();
  const IndexMap map{numbers.index_vector_dim(), ToDims(numbers.start_index_map()),
                     ToDims(numbers.start_indices_batching_dims()),
                     ToDims(numbers.operand_batching_dims())};
  const Dims slice_sizes = ToDims(hlo.gather_slice_sizes());
  if (!HasLoops(TypeOf(operands[1])) || Count(slice_sizes) == 0) return std::nullopt;

  Literal result(hlo.shape());
  const View operand(operands[0]), all(result);
  const Dims slice_axes = ToDims(numbers.offset_dims());
  const View positions = all.Axes(OtherAxes(all.rank(), slice_axes));
  const Dims dropped = Joined({ToDims(numbers.collapsed_slice_dims()), map.operand_batch_axes});
  const StridedCopy copy(all.Axes(slice_axes), operand.Axes(OtherAxes(operand.rank(), dropped)));

  const int64_t rank = operand.rank();
  const Dims starts = SliceStarts(operands[1], map, rank, OtherAxes(positions.rank(), {}));
  const Dims targets = positions.Offsets();
  for (size_t i = 0; i < targets.size(); ++i) {
    int64_t source = 0;
    for (int64_t axis = 0; axis < rank; ++axis) {
      const int64_t last = operand.sizes[axis] - slice_sizes[axis];
      source += std::clamp<int64_t>(starts[i * rank + axis], 0, last) * operand.strides[axis];
    }
    copy.Run(all.data + targets[i] * all.width, operand.data + source * all.width);
  }
  return result;
}

// Updates are applied in the order in which they lie in memory. A slice that would stick out of
// the operand is skipped.
inline Result Scatter(const HloInstruction& hlo, const Operands& operands) {
  const PrimitiveType type = TypeOf(operands[0]);
  std::optional<ScalarFunction> combine = ScalarFunction::Of(*hlo.to_apply());
  if (!combine || !combine->HasTypes({type, type}, {type})) return std::nullopt;
  if (!HasLoops(TypeOf(operands[1])) || TypeOf(operands[2]) != type) return std::nullopt;
  const auto& numbers = hlo.scatter_dimension_numbers();
  const IndexMap map{numbers.index_vector_dim(), ToDims(numbers.scatter_dims_to_operand_dims()),
                     ToDims(numbers.scatter_indices_batching_dims()),
                     ToDims(numbers.input_batching_dims())};

  Literal result = operands.Take(0);
  const View all(result), updates(operands[2]);
  const int64_t rank = all.rank();
  const Dims slice_axes = ToDims(numbers.update_window_dims());
  const Dims position_axes = OtherAxes(updates.rank(), slice_axes);
  const Dims walked_axes = InMemoryOrder(operands[2].shape(), position_axes);
  Dims order;
  for (int64_t axis : walked_axes) {
    order.push_back(std::find(position_axes.begin(), position_axes.end(), axis) -
                    position_axes.begin());
  }
  const Dims starts = SliceStarts(operands[1], map, rank, order);
  const Packed slices(updates.Axes(Joined({walked_axes, slice_axes})));

  const Dims kept =
      OtherAxes(rank, Joined({ToDims(numbers.inserted_window_dims()), map.operand_batch_axes}));
  View target = all.Axes(kept);
  target.sizes = Picked(updates.sizes, slice_axes);
  Dims extents(rank, 1);
  for (size_t i = 0; i < kept.size(); ++i) extents[kept[i]] = target.sizes[i];
  const int64_t count = Count(target.sizes);
  const Literal scratch = NewArray(type, target.sizes);
  char* const current = BytesOf(scratch);
  const StridedCopy load(scratch, target), store(target, scratch);

  const int64_t positions = Count(Picked(updates.sizes, position_axes));
  for (int64_t i = 0; i < positions; ++i) {
    int64_t offset = 0;
    bool inside = true;
    for (int64_t axis = 0; axis < rank && inside; ++axis) {
      const int64_t start = starts[i * rank + axis];
      inside = start >= 0 && start <= all.sizes[axis] - extents[axis];
      if (inside) offset += start * all.strides[axis];
    }
    if (!inside) continue;
    load.Run(current, all.data + offset * all.width);
    combine->Apply({current, slices.data() + i * count * all.width}, {current}, count);
    store.Run(all.data + offset * all.width, current);
  }
  return result;
}

}  // namespace xla_golden
