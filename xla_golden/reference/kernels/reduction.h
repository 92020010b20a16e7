// Reduce, reduce-window and select-and-scatter, with any reducer that ScalarFunction covers.
// Many results advance together, and each meets its terms in the stock evaluator's order.

#pragma once

#include "elementwise.h"
#include "window.h"

namespace xla_golden {

// The running results of a reduce or a reduce-window: a row-major array for each of its inputs.
class Accumulators {
 public:
  // Empty if the reducer is not covered, or if its types differ from those of the arrays.
  static std::optional<Accumulators> For(const HloInstruction& hlo, const Operands& operands) {
    std::optional<ScalarFunction> reducer = ScalarFunction::Of(*hlo.to_apply());
    const int count = operands.size() / 2;
    std::vector<PrimitiveType> inputs, results;
    for (int i = 0; i < operands.size(); ++i) inputs.push_back(TypeOf(operands[i]));
    auto shape_of = [&](int i) -> const Shape& {
      return hlo.shape().IsTuple() ? hlo.shape().tuple_shapes(i) : hlo.shape();
    };
    for (int i = 0; i < count; ++i) {
      results.push_back(shape_of(i).element_type());
      if (inputs[i] != results[i] || inputs[count + i] != results[i]) return std::nullopt;
    }
    if (!reducer || !reducer->HasTypes(inputs, results)) return std::nullopt;
    Accumulators accumulators{std::move(*reducer)};
    for (int i = 0; i < count; ++i) {
      Fill(accumulators.arrays.emplace_back(NewArray(results[i], SizesOf(shape_of(i)))),
           operands[count + i]);
    }
    return accumulators;
  }

  Literal Finish(const HloInstruction& hlo) {
    if (hlo.shape().IsTuple()) return Literal::MoveIntoTuple(absl::MakeSpan(arrays));
    return std::move(arrays[0]);
  }

  ScalarFunction reducer;
  std::vector<Literal> arrays;
};

// Whether the stock evaluator sums this reduce in float64.
inline bool IsFloatSum(const HloInstruction& hlo) {
  const HloInstruction* root = hlo.to_apply()->root_instruction();
  return hlo.shape().IsArray() && primitive_util::IsFloatingPointType(hlo.shape().element_type()) &&
         root->opcode() == HloOpcode::kAdd && root->operand(0) != root->operand(1) &&
         root->operand(0)->opcode() == HloOpcode::kParameter &&
         root->operand(1)->opcode() == HloOpcode::kParameter;
}

// Adds the columns of a matrix to `totals`, in the stock evaluator's blocks of 512 terms.
template <typename T>
void SumColumns(const T* matrix, int64_t rows, int64_t columns, int64_t row_stride,
                int64_t column_stride, double* totals) {
  constexpr int64_t kTerms = 512, kColumns = 256;
  // Columns that lie apart are taken a few at a time, so that each is read in order.
  const int64_t step = column_stride == 1 ? kColumns : 8;
  for (int64_t left = 0; left < columns; left += step) {
    const int64_t width = std::min(step, columns - left);
    for (int64_t top = 0; top < rows; top += kTerms) {
      double sums[kColumns];
      std::fill_n(sums, width, 0.0);
      for (int64_t i = top; i < std::min(rows, top + kTerms); ++i) {
        const T* row = matrix + i * row_stride + left * column_stride;
        for (int64_t j = 0; j < width; ++j) sums[j] += row[j * column_stride];
      }
      for (int64_t j = 0; j < width; ++j) totals[left + j] += sums[j];
    }
  }
}

inline Literal FloatSum(const Literal& operand, const Literal& initial, const Dims& reduced,
                        const Dims& kept) {
  const PrimitiveType type = TypeOf(operand);
  const AsType wide(operand, {WideType(type)});
  const View all = wide.view();
  const int64_t terms = Count(Picked(all.sizes, reduced)), results = Count(Picked(all.sizes, kept));
  const bool terms_adjoin = all.Axes(Joined({kept, reduced})).IsRowMajor();
  const Packed packed(all.Axes(terms_adjoin ? Joined({kept, reduced}) : Joined({reduced, kept})));
  const int64_t term_stride = terms_adjoin ? 1 : results, result_stride = terms_adjoin ? terms : 1;

  Literal sums = NewArray(F64, Picked(all.sizes, kept));
  Fill(sums, ConvertedArray(initial, F64));
  double* totals = sums.data<double>().data();
  if (type == F64) {
    SumColumns(packed.data<double>(), terms, results, term_stride, result_stride, totals);
  } else {
    SumColumns(packed.data<float>(), terms, results, term_stride, result_stride, totals);
  }
  return ToType(std::move(sums), type);
}

inline Result Reduce(const HloInstruction& hlo, const Operands& operands) {
  std::optional<Accumulators> accumulators = Accumulators::For(hlo, operands);
  if (!accumulators) return std::nullopt;
  const Dims sizes = SizesOf(operands[0].shape());
  const Dims reduced = InMemoryOrder(operands[0].shape(), ToDims(hlo.dimensions()));
  const Dims kept = OtherAxes(sizes.size(), reduced);
  if (IsFloatSum(hlo)) return FloatSum(operands[0], operands[1], reduced, kept);

  const int count = accumulators->arrays.size();
  const int64_t terms = Count(Picked(sizes, reduced)), results = Count(Picked(sizes, kept));
  std::vector<Packed> packed;
  std::vector<char*> arguments(2 * count);  // the accumulators, then the next terms
  Dims row_bytes;
  for (int i = 0; i < count; ++i) {
    arguments[i] = BytesOf(accumulators->arrays[i]);
    arguments[count + i] =
        packed.emplace_back(View(operands[i]).Axes(Joined({reduced, kept}))).data();
    row_bytes.push_back(results * WidthOf(TypeOf(operands[i])));
  }
  for (int64_t term = 0; term < terms; ++term) {
    accumulators->reducer.Apply(arguments, absl::MakeSpan(arguments).first(count), results);
    for (int i = 0; i < count; ++i) arguments[count + i] += row_bytes[i];
  }
  return accumulators->Finish(hlo);
}

// The axis of a cumulative op, in which result i covers the inputs 0 to i; or -1 for other windows.
inline int64_t CumulativeAxis(const Window& window, const Dims& sizes) {
  int64_t found = -1;
  for (int axis = 0; axis < window.dimensions_size(); ++axis) {
    const WindowDimension& each = window.dimensions(axis);
    if (each.stride() != 1 || each.base_dilation() != 1 || each.window_dilation() != 1 ||
        each.padding_low() != each.size() - 1 || each.padding_high() != 0) {
      return -1;
    }
    if (each.size() == 1) continue;
    if (found >= 0 || each.size() < sizes[axis]) return -1;
    found = axis;
  }
  return found;
}

// Each result continues from the one before it, which takes linear time and gives the same bits.
inline void Accumulate(Accumulators& accumulators, const Literal& operand, int64_t axis) {
  const View input(operand);
  const Dims order = Joined({{axis}, OtherAxes(input.rank(), {axis})});
  const View output = View(accumulators.arrays[0]).Axes(order);
  const Packed terms(input.Axes(order)), results(output);
  const int64_t count = Count(input.sizes) / input.sizes[axis], bytes = count * input.width;
  for (int64_t i = 0; i < input.sizes[axis]; ++i) {
    char* previous =
        results.data() + std::max<int64_t>(i - 1, 0) * bytes;  // at first, the initial value
    accumulators.reducer.Apply({previous, terms.data() + i * bytes}, {results.data() + i * bytes},
                               count);
  }
  results.WriteBack(output);
}

inline Result ReduceWindow(const HloInstruction& hlo, const Operands& operands) {
  std::optional<Accumulators> accumulators = Accumulators::For(hlo, operands);
  if (!accumulators) return std::nullopt;
  std::vector<Literal>& arrays = accumulators->arrays;
  const int count = arrays.size();
  const Dims sizes = SizesOf(operands[0].shape());
  if (int64_t axis = CumulativeAxis(hlo.window(), sizes); axis >= 0 && count == 1) {
    Accumulate(*accumulators, operands[0], axis);
    return accumulators->Finish(hlo);
  }
  ForEachTap(hlo.window(), sizes, SizesOf(arrays[0].shape()), [&](const Tap& tap) {
    std::vector<View> views;  // the accumulators, then the next terms
    for (const Literal& array : arrays) views.push_back(tap.OfResult(array));
    for (int i = 0; i < count; ++i) views.push_back(tap.OfInput(operands[i]));
    std::vector<Packed> packed;
    std::vector<char*> arguments;
    for (const View& view : views) arguments.push_back(packed.emplace_back(view).data());
    accumulators->reducer.Apply(arguments, absl::MakeSpan(arguments).first(count),
                                Count(views[0].sizes));
    for (int i = 0; i < count; ++i) packed[i].WriteBack(views[i]);
  });
  return accumulators->Finish(hlo);
}

inline Result SelectAndScatter(const HloInstruction& hlo, const Operands& operands) {
  const PrimitiveType type = hlo.shape().element_type();
  std::optional<ScalarFunction> keeps = ScalarFunction::Of(*hlo.select());
  std::optional<ScalarFunction> combine = ScalarFunction::Of(*hlo.scatter());
  if (!keeps || !keeps->HasTypes({type, type}, {PRED})) return std::nullopt;
  if (!combine || !combine->HasTypes({type, type}, {type})) return std::nullopt;
  if (TypeOf(operands[1]) != type || TypeOf(operands[2]) != type) return std::nullopt;

  const int64_t width = WidthOf(type);
  const Packed values(operands[0]), updates(operands[1]);
  const View input(values.data(), width, SizesOf(operands[0].shape()));
  const View source(updates.data(), width, SizesOf(operands[1].shape()));
  // For each placement of the window, the offset of the element that it has selected so far.
  Dims selected(Count(source.sizes), -1);
  ForEachTap(hlo.window(), input.sizes, source.sizes, [&](const Tap& tap) {
    const View from = tap.OfInput(input), to = tap.OfResult(source);
    const Dims candidates = from.Offsets(), placements = to.Offsets();
    for (size_t i = 0; i < candidates.size(); ++i) {
      const int64_t candidate = (from.data - input.data) / width + candidates[i];
      int64_t& best = selected[(to.data - source.data) / width + placements[i]];
      char keep = false;
      if (best >= 0)
        keeps->Apply({input.data + best * width, input.data + candidate * width}, {&keep}, 1);
      if (!keep) best = candidate;
    }
  });

  Literal result = NewArray(type, input.sizes);
  Fill(result, operands[2]);
  char* const targets = BytesOf(result);
  for (size_t i = 0; i < selected.size(); ++i) {
    if (selected[i] < 0) continue;  // the window held only padding
    char* target = targets + selected[i] * width;
    combine->Apply({source.data + i * width, target}, {target}, 1);
  }
  return result;
}

}  // namespace xla_golden
