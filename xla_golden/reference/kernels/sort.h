// Stable sorts, with any comparator that ScalarFunction covers.

#pragma once

#include "elementwise.h"

namespace xla_golden {

// A merge sort that inserts within short runs. It compares the same pairs as the stock evaluator,
// so the two agree even on a comparator that is no ordering, such as `<` with NaN.
inline void SortPositions(int64_t* begin, int64_t* end, int64_t* scratch,
                          absl::FunctionRef<bool(int64_t, int64_t)> less) {
  if (end - begin <= 8) {
    for (int64_t* next = begin; next < end; ++next) {
      std::rotate(std::upper_bound(begin, next, *next, less), next, next + 1);
    }
    return;
  }
  int64_t* middle = begin + (end - begin) / 2;
  SortPositions(begin, middle, scratch, less);
  SortPositions(middle, end, scratch, less);
  std::copy(scratch, std::merge(begin, middle, middle, end, scratch, less), begin);
}

inline Result Sort(const HloInstruction& hlo, const Operands& operands) {
  const int count = operands.size();
  std::vector<PrimitiveType> types;
  for (int i = 0; i < 2 * count; ++i) types.push_back(TypeOf(operands[i / 2]));
  std::optional<ScalarFunction> comparator = ScalarFunction::Of(*hlo.to_apply());
  if (!comparator || !comparator->HasTypes(types, {PRED})) return std::nullopt;

  const Dims sizes = SizesOf(operands[0].shape());
  const int64_t axis = hlo.dimensions()[0], length = sizes[axis];
  const Dims order = Joined({OtherAxes(sizes.size(), {axis}), {axis}});
  std::vector<Packed> rows;
  Dims widths;
  for (int i = 0; i < count; ++i) {
    rows.emplace_back(View(operands[i]).Axes(order));
    widths.push_back(WidthOf(TypeOf(operands[i])));
  }

  std::vector<char*> arguments(2 * count);
  auto less = [&](int64_t a, int64_t b) {
    for (int i = 0; i < count; ++i) {
      arguments[2 * i] = rows[i].data() + a * widths[i];
      arguments[2 * i + 1] = rows[i].data() + b * widths[i];
    }
    char answer;
    comparator->Apply(arguments, {&answer}, 1);
    return answer != 0;
  };
  Dims positions(Count(sizes)), scratch(length);
  std::iota(positions.begin(), positions.end(), int64_t{0});
  for (size_t start = 0; start < positions.size(); start += length) {
    SortPositions(&positions[start], &positions[start] + length, scratch.data(), less);
  }

  std::vector<Literal> results;
  for (int i = 0; i < count; ++i) {
    const View output = View(results.emplace_back(operands[i].shape())).Axes(order);
    const Packed sorted(output);
    for (size_t j = 0; j < positions.size(); ++j) {
      std::memcpy(sorted.data() + j * widths[i], rows[i].data() + positions[j] * widths[i],
                  widths[i]);
    }
    sorted.WriteBack(output);
  }
  if (count == 1) return std::move(results[0]);
  return Literal::MoveIntoTuple(absl::MakeSpan(results));
}

}  // namespace xla_golden
