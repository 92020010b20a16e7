// The geometry of sliding windows, with strides, padding and both kinds of dilation.
//
// A tap is one position within the window. Kernels go through the taps in row-major order, and
// treat all placements of the window at once. So every result sees its terms in the stock order,
// and none from padding or from the holes of a dilated input.

#pragma once

#include "arrays.h"

namespace xla_golden {

// Along one axis: the results for which a tap lies on an element of the input, and those elements.
struct Overlap {
  int64_t count = 0;
  int64_t result_start = 0, result_step = 1;
  int64_t input_start = 0, input_step = 1;
};

inline Overlap OverlapOf(const WindowDimension& window, int64_t tap, int64_t inputs,
                         int64_t results) {
  const int64_t stride = window.stride(), dilation = window.base_dilation();
  // For result r, the tap lies at r * stride + shift in the dilated input.
  const int64_t shift = tap * window.window_dilation() - window.padding_low();
  const int64_t reach = (inputs - 1) * dilation - shift;
  if (reach < 0) return {};
  const int64_t lowest = shift >= 0 ? 0 : (stride - 1 - shift) / stride;
  const int64_t highest = std::min(results - 1, reach / stride);
  const int64_t period = dilation / std::gcd(stride, dilation);
  for (int64_t r = lowest; r <= highest && r < lowest + period; ++r) {
    const int64_t position = r * stride + shift;
    if (position % dilation != 0) continue;
    return {(highest - r) / period + 1, r, period, position / dilation, period * stride / dilation};
  }
  return {};
}

struct Tap {
  int64_t number;  // in row-major order
  std::vector<Overlap> overlaps;

  // The parts of an input and of a result that meet at this tap. The window's axes come first.
  View OfInput(View input) const {
    for (size_t axis = 0; axis < overlaps.size(); ++axis) {
      input.Slice(axis, overlaps[axis].input_start, overlaps[axis].count,
                  overlaps[axis].input_step);
    }
    return input;
  }

  View OfResult(View result) const {
    for (size_t axis = 0; axis < overlaps.size(); ++axis) {
      result.Slice(axis, overlaps[axis].result_start, overlaps[axis].count,
                   overlaps[axis].result_step);
    }
    return result;
  }
};

// Visits each tap that meets the input for some result.
inline void ForEachTap(const Window& window, const Dims& input_sizes, const Dims& result_sizes,
                       absl::FunctionRef<void(const Tap&)> visit) {
  const int rank = window.dimensions_size();
  int64_t taps = 1;
  for (const WindowDimension& each : window.dimensions()) taps *= each.size();
  for (Tap tap{0, std::vector<Overlap>(rank)}; tap.number < taps; ++tap.number) {
    int64_t rest = tap.number;
    bool meets = true;
    for (int axis = rank - 1; axis >= 0 && meets; --axis) {
      const WindowDimension& each = window.dimensions(axis);
      tap.overlaps[axis] =
          OverlapOf(each, rest % each.size(), input_sizes[axis], result_sizes[axis]);
      meets = tap.overlaps[axis].count > 0;
      rest /= each.size();
    }
    if (meets) visit(tap);
  }
}

}  // namespace xla_golden
