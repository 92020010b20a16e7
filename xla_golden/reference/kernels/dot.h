// Dots with any batch and contracting axes.

#pragma once

#include "matmul.h"

namespace xla_golden {

// Whether the stock evaluator gives this dot to Eigen, which sums in an order of its own.
// It computes every other dot as a running sum.
inline bool StockUsesEigen(const HloInstruction& hlo) {
  auto is_matrix = [](const Shape& shape) {
    return shape.dimensions().size() == 2 && LayoutUtil::IsMonotonicWithDim0Major(shape.layout());
  };
  const auto& numbers = hlo.dot_dimension_numbers();
  return SumType(hlo) == F32 && is_matrix(hlo.shape()) && is_matrix(hlo.operand(0)->shape()) &&
         is_matrix(hlo.operand(1)->shape()) &&
         ToDims(numbers.lhs_contracting_dimensions()) == Dims{1} &&
         ToDims(numbers.rhs_contracting_dimensions()) == Dims{0};
}

inline Result Dot(const HloInstruction& hlo, const Operands& operands) {
  // Up to this many products, Eigen is as fast as a kernel.
  constexpr int64_t kFewProducts = 1 << 16;
  const PrimitiveType type = hlo.shape().element_type();
  PrimitiveType sum_type = SumType(hlo);
  if (sum_type == PRIMITIVE_TYPE_INVALID) return std::nullopt;

  const auto& numbers = hlo.dot_dimension_numbers();
  const Dims lhs_sizes = SizesOf(operands[0].shape()), rhs_sizes = SizesOf(operands[1].shape());
  const Dims lhs_batch = ToDims(numbers.lhs_batch_dimensions());
  const Dims rhs_batch = ToDims(numbers.rhs_batch_dimensions());
  const Dims lhs_summed = ToDims(numbers.lhs_contracting_dimensions());
  const Dims rhs_summed = ToDims(numbers.rhs_contracting_dimensions());
  const Dims lhs_free = OtherAxes(lhs_sizes.size(), Joined({lhs_batch, lhs_summed}));
  const Dims rhs_free = OtherAxes(rhs_sizes.size(), Joined({rhs_batch, rhs_summed}));
  const int64_t batches = Count(Picked(lhs_sizes, lhs_batch));
  const int64_t rows = Count(Picked(lhs_sizes, lhs_free));
  const int64_t terms = Count(Picked(lhs_sizes, lhs_summed));
  const int64_t columns = Count(Picked(rhs_sizes, rhs_free));

  // Where Eigen's bits cannot be had, the result must be no less accurate. Eigen sums in longer
  // blocks than ours, except with a vector, where only float64 does better.
  Summation summation = Summation::kRunning;
  if (StockUsesEigen(hlo)) {
    if (rows * terms * columns <= kFewProducts) return std::nullopt;
    summation = Summation::kBlocked;
    if (rows == 1 || columns == 1) sum_type = F64;
  }

  const AsType lhs(operands[0], {type, sum_type}), rhs(operands[1], {type, sum_type});
  const Packed a(lhs.view().Axes(Joined({lhs_batch, lhs_free, lhs_summed})));
  const Packed b(rhs.view().Axes(Joined({rhs_batch, rhs_summed, rhs_free})));
  Literal sums = Zeros(sum_type, SizesOf(hlo.shape()));
  Dims a_rows(rows), c_rows(rows);
  for (int64_t i = 0; i < rows; ++i) {
    a_rows[i] = i * terms;
    c_rows[i] = i * columns;
  }
  WithSumType(sum_type, [&](auto zero) {
    using T = decltype(zero);
    T* c = reinterpret_cast<T*>(BytesOf(sums));
    for (int64_t i = 0; i < batches; ++i) {
      Add<T>({a.data<T>() + i * rows * terms, a_rows, b.data<T>() + i * terms * columns,
              c + i * rows * columns, c_rows, terms, columns, summation});
    }
  });
  return ToType(std::move(sums), type);
}

}  // namespace xla_golden
