// Convolutions of every kind, as one matrix product for each tap of the window and each group.

#pragma once

#include "../nudge.h"
#include "matmul.h"
#include "window.h"

namespace xla_golden {

// A view with one more axis, at the end, for `groups` equal parts of `axis`.
inline View Grouped(View view, int64_t axis, int64_t groups) {
  view.sizes[axis] /= groups;
  view.sizes.push_back(groups);
  view.strides.push_back(view.sizes[axis] * view.strides[axis]);
  return view;
}

// Adds the products of one tap, for all groups at once. In each array the group is the innermost
// axis. This suits depthwise convolutions, whose matrices are too small to fill a vector.
template <typename T>
void AddAcrossGroups(const MatrixProduct<T>& product, int64_t groups) {
  auto add = [&, groups] {
    for (size_t row = 0; row < product.a_rows.size(); ++row) {
      for (int64_t k = 0; k < product.terms; ++k) {
        const T* a = product.a + product.a_rows[row] + k * groups;
        for (int64_t j = 0; j < product.columns; ++j) {
          const T* b = product.b + (k * product.columns + j) * groups;
          T* c = product.c + product.c_rows[row] + j * groups;
#pragma GCC ivdep
          for (int64_t g = 0; g < groups; ++g) c[g] += a[g] * b[g];
        }
      }
    }
  };
  if constexpr (std::is_floating_point_v<T>) {
    if (HasWideVectors()) return WithWideVectors(add);
  }
  add();
}

// An integer convolution saturates at the limits of its type, where a dot wraps around.
inline void Saturate(Literal& sums, PrimitiveType type) {
  const int unused_bits = 64 - 8 * WidthOf(type);
  if (TypeOf(sums) == S64) {
    const int64_t largest = std::numeric_limits<int64_t>::max() >> unused_bits;
    for (int64_t& sum : sums.data<int64_t>()) sum = std::clamp(sum, -largest - 1, largest);
  } else if (TypeOf(sums) == U64) {
    for (uint64_t& sum : sums.data<uint64_t>()) sum = std::min(sum, ~uint64_t{0} >> unused_bits);
  }
}

// StableHLO pads and dilates the input with zeros, and zero times infinity is NaN. Where the kernel
// is not finite, the zeros must therefore be written out. Takes them out of `window`.
inline Literal WithZeros(View& input, PrimitiveType type, Window& window) {
  Dims sizes = input.sizes;
  for (int axis = 0; axis < window.dimensions_size(); ++axis) {
    const WindowDimension& each = window.dimensions(axis);
    sizes[axis] = (sizes[axis] - 1) * each.base_dilation() + 1 +
                  std::max<int64_t>(each.padding_low(), 0) + std::max<int64_t>(each.padding_high(), 0);
  }
  Literal padded = Zeros(type, sizes);
  View inside(padded);
  for (int axis = 0; axis < window.dimensions_size(); ++axis) {
    WindowDimension& each = *window.mutable_dimensions(axis);
    inside.Slice(axis, std::max<int64_t>(each.padding_low(), 0), input.sizes[axis], each.base_dilation());
    each.set_padding_low(std::min<int64_t>(each.padding_low(), 0));
    each.set_base_dilation(1);
  }
  Copy(inside, input);
  input = View(padded);
  return padded;
}

inline Result Convolution(const HloInstruction& hlo, const Operands& operands) {
  const PrimitiveType type = hlo.shape().element_type(), sum_type = SumType(hlo);
  const auto& numbers = hlo.convolution_dimension_numbers();
  const int64_t spatial = numbers.input_spatial_dimensions_size();
  const int64_t batch_groups = hlo.batch_group_count();
  const int64_t groups = hlo.feature_group_count() * batch_groups;
  if (sum_type == PRIMITIVE_TYPE_INVALID || spatial == 0) return std::nullopt;
  if (batch_groups > 1 && groups > batch_groups) return std::nullopt;

  // Each view gets the axes: spatial axes, rows of the matrices, their columns, group.
  const int64_t row_axis = spatial, column_axis = spatial + 1, group_axis = spatial + 2;
  auto ordered = [](const View& view, const auto& spatial_axes, int64_t rows, int64_t columns) {
    return view.Axes(Joined({ToDims(spatial_axes), {rows, columns}}));
  };
  const AsType lhs(operands[0], {type, sum_type}), rhs(operands[1], {type, sum_type});
  Literal sums = Zeros(sum_type, SizesOf(hlo.shape()));
  View input =
      Grouped(ordered(lhs.view(), numbers.input_spatial_dimensions(),
                      numbers.input_batch_dimension(), numbers.input_feature_dimension()),
              batch_groups > 1 ? row_axis : column_axis, groups);
  View kernel = Grouped(
      ordered(rhs.view(), numbers.kernel_spatial_dimensions(),
              numbers.kernel_input_feature_dimension(), numbers.kernel_output_feature_dimension()),
      column_axis, groups);
  const View output =
      Grouped(ordered(sums, numbers.output_spatial_dimensions(), numbers.output_batch_dimension(),
                      numbers.output_feature_dimension()),
              column_axis, groups);
  for (int64_t axis = 0; axis < spatial; ++axis) {
    if (!hlo.window().dimensions(axis).window_reversal()) continue;
    kernel.Slice(axis, kernel.sizes[axis] - 1, kernel.sizes[axis], -1);
  }

  Window window = hlo.window();
  bool finite = true;
  WithReals(const_cast<Literal&>(operands[1]), [&](auto* data, int64_t count, int) {
    finite = std::all_of(data, data + count, [](auto x) { return std::isfinite(static_cast<double>(x)); });
  });
  const Literal padded = finite ? Literal() : WithZeros(input, sum_type, window);

  // The order of the axes in memory. Images stay batch first, as they usually are already.
  const int64_t terms = kernel.sizes[row_axis], columns = kernel.sizes[column_axis];
  const bool across_groups = groups > columns && columns < 8;
  auto with_group = [&](const Dims& axes) {
    return across_groups ? Joined({axes, {group_axis}}) : Joined({{group_axis}, axes});
  };
  const Dims image_order = with_group(Joined({{row_axis}, OtherAxes(spatial, {}), {column_axis}}));
  const Dims kernel_order = with_group(OtherAxes(group_axis, {}));
  const Packed a(input.Axes(image_order)), b(kernel.Axes(kernel_order)),
      c(output.Axes(image_order));

  // The starts of the matrices' rows in a packed image, by spatial position and batch.
  auto row_starts = [&](const Packed& packed, const View& image) {
    const View dense(packed.data(), image.width, Picked(image.sizes, image_order));
    const int64_t batch = across_groups ? 0 : 1;
    Dims axes(spatial);
    std::iota(axes.begin(), axes.end(), batch + 1);
    return dense.Axes(Joined({axes, {batch}}));
  };
  const View input_rows = row_starts(a, input), output_rows = row_starts(c, output);
  const Dims batch_first = Joined({{row_axis}, OtherAxes(spatial, {})});
  const int64_t a_group = Count(input.sizes) / groups, b_group = Count(kernel.sizes) / groups;
  const int64_t c_group = Count(output.sizes) / groups;

  ForEachTap(window, input.sizes, output.sizes, [&](const Tap& tap) {
    const View from = tap.OfInput(input_rows), to = tap.OfResult(output_rows);
    const Dims a_rows = from.Axes(batch_first).Offsets(), c_rows = to.Axes(batch_first).Offsets();
    WithSumType(sum_type, [&](auto zero) {
      using T = decltype(zero);
      T *a_tap = reinterpret_cast<T*>(from.data), *c_tap = reinterpret_cast<T*>(to.data);
      const T* b_tap = b.data<T>() + tap.number * terms * columns * (across_groups ? groups : 1);
      if (across_groups) {
        return AddAcrossGroups<T>({a_tap, a_rows, b_tap, c_tap, c_rows, terms, columns}, groups);
      }
      for (int64_t g = 0; g < groups; ++g) {
        Add<T>({a_tap + g * a_group, a_rows, b_tap + g * b_group, c_tap + g * c_group, c_rows,
                terms, columns});
      }
    });
  });
  c.WriteBack(output.Axes(image_order));
  Saturate(sums, type);
  return ToType(std::move(sums), type);
}

}  // namespace xla_golden
