// Elementwise instructions, and scalar computations such as reducers, as sequences of loops.

#pragma once

#include "loops.h"

namespace xla_golden {

// A function of scalars that is applied to many elements at once, one op after the other.
class ScalarFunction {
 public:
  // The function that an elementwise instruction applies, if there are loops for it.
  static std::optional<ScalarFunction> Of(const HloInstruction& hlo) {
    ScalarFunction function;
    std::vector<int> inputs;
    for (const HloInstruction* operand : hlo.operands()) {
      inputs.push_back(function.AddInput(operand->shape().element_type()));
    }
    int result = function.Emit(hlo, inputs);
    if (result == kNone) return std::nullopt;
    function.SetResults({result}, {hlo.shape().element_type()});
    return function;
  }

  // A reducer or a comparator, if it has only scalars, and loops for all its ops.
  static std::optional<ScalarFunction> Of(const HloComputation& computation) {
    ScalarFunction function;
    absl::flat_hash_map<const HloInstruction*, int> slots;
    for (const HloInstruction* parameter : computation.parameter_instructions()) {
      if (!IsScalar(*parameter)) return std::nullopt;
      slots[parameter] = function.AddInput(parameter->shape().element_type());
    }
    const HloInstruction* root = computation.root_instruction();
    std::vector<const HloInstruction*> results = {root};
    const bool is_tuple = root->opcode() == HloOpcode::kTuple;
    if (is_tuple) results.assign(root->operands().begin(), root->operands().end());
    for (const HloInstruction* hlo : computation.MakeInstructionPostOrder()) {
      if (hlo->opcode() == HloOpcode::kParameter || (is_tuple && hlo == root)) continue;
      if (!IsScalar(*hlo)) return std::nullopt;
      std::vector<int> inputs;
      for (const HloInstruction* operand : hlo->operands()) inputs.push_back(slots[operand]);
      if ((slots[hlo] = function.Emit(*hlo, inputs)) == kNone) return std::nullopt;
    }
    std::vector<int> result_slots;
    std::vector<PrimitiveType> types;
    for (const HloInstruction* result : results) {
      result_slots.push_back(slots[result]);
      types.push_back(result->shape().element_type());
    }
    function.SetResults(result_slots, types);
    return function;
  }

  // Both types must have loops.
  static ScalarFunction Conversion(PrimitiveType from, PrimitiveType to) {
    ScalarFunction function;
    int input = function.AddInput(from);
    function.SetResults({function.Narrow(function.Widen(input, from), WideType(from), to)}, {to});
    return function;
  }

  bool HasTypes(const std::vector<PrimitiveType>& inputs,
                const std::vector<PrimitiveType>& results) const {
    return inputs == input_types_ && results == result_types_;
  }

  // Each pointer leads to `count` elements. A result may overwrite an input of the same type.
  void Apply(absl::Span<char* const> inputs, absl::Span<char* const> results, int64_t count) {
    if (std::min(count, kBlock) > block_) Allocate(std::min(count, kBlock));
    for (int64_t done = 0; done < count; done += kBlock) {
      for (size_t i = 0; i < inputs.size(); ++i) slots_[i] = inputs[i] + done * widths_[i];
      for (size_t i = 0; i < results.size(); ++i) {
        slots_[results_[i]] = results[i] + done * widths_[inputs.size() + i];
      }
      for (const Step& step : steps_) {
        char* in[] = {slots_[step.in[0]], slots_[step.in[1]], slots_[step.in[2]]};
        step.loop(in, slots_[step.out], std::min(kBlock, count - done), step.settings);
      }
    }
  }

 private:
  static constexpr int kNone = -1;
  // Values pass from one loop to the next in slots of this many elements, which stay in the cache.
  static constexpr int64_t kBlock = 512;

  struct Step {
    Loop loop;
    int in[3], out;
    Settings settings;
  };

  static bool IsScalar(const HloInstruction& hlo) {
    return ShapeUtil::IsScalar(hlo.shape()) && HasLoops(hlo.shape().element_type());
  }

  int AddSlot() {
    slots_.push_back(nullptr);
    return slots_.size() - 1;
  }

  int AddInput(PrimitiveType type) {
    input_types_.push_back(type);
    widths_.push_back(WidthOf(type));
    return AddSlot();
  }

  int AddStep(Loop loop, std::vector<int> in, Settings settings = {}) {
    in.resize(3, int{in[0]});
    steps_.push_back({loop, {in[0], in[1], in[2]}, AddSlot(), settings});
    return steps_.back().out;
  }

  int AddCopy(int slot, PrimitiveType type) {
    return AddStep(BitLoop(HloOpcode::kCopy, type), {slot});
  }

  int Widen(int slot, PrimitiveType type) {
    return type == WideType(type) ? slot : AddStep(WidenLoop(type), {slot});
  }

  int Narrow(int slot, PrimitiveType wide, PrimitiveType type) {
    return type == wide ? slot : AddStep(NarrowLoop(wide, type), {slot});
  }

  // Adds the steps of an instruction, and returns the slot of its value or kNone.
  int Emit(const HloInstruction& hlo, std::vector<int> in) {
    const HloOpcode opcode = hlo.opcode();
    const PrimitiveType result = hlo.shape().element_type();
    if (opcode == HloOpcode::kConstant) {
      constants_.push_back({AddSlot(), &hlo.literal()});
      return constants_.back().first;
    }
    if (in.empty()) return kNone;
    const PrimitiveType type = hlo.operands().back()->shape().element_type();
    if (!HasLoops(type) || !HasLoops(result)) return kNone;
    for (int i = opcode == HloOpcode::kSelect; i < hlo.operand_count(); ++i) {
      if (hlo.operand(i)->shape().element_type() != type) return kNone;
    }
    if (opcode == HloOpcode::kConvert) {
      return type == result ? in[0] : Narrow(Widen(in[0], type), WideType(type), result);
    }
    if (opcode == HloOpcode::kCompare) return EmitCompare(hlo, type, in);
    if (opcode == HloOpcode::kBitcastConvert) return in[0];  // only met between scalars
    if (type != result && opcode != HloOpcode::kIsFinite) return kNone;
    if (opcode == HloOpcode::kReshape || opcode == HloOpcode::kBroadcast) return in[0];  // likewise
    if (Loop loop = BitLoop(opcode, type)) return AddStep(loop, in);

    Loop loop = ArithmeticLoop(opcode, type);
    if (!loop) return kNone;
    Settings settings{static_cast<int>(8 * WidthOf(type))};
    if (opcode == HloOpcode::kReducePrecision) {
      settings.exponent_bits = hlo.exponent_bits();
      settings.mantissa_bits = hlo.mantissa_bits();
    }
    for (int& slot : in) slot = Widen(slot, type);
    int value = AddStep(loop, in, settings);
    return opcode == HloOpcode::kIsFinite ? value : Narrow(value, WideType(type), type);
  }

  int EmitCompare(const HloInstruction& hlo, PrimitiveType type, std::vector<int> in) {
    const bool by_bits = primitive_util::IsFloatingPointType(type) &&
                         hlo.comparison_order() == ComparisonOrder::kTotal;
    for (int& slot : in) slot = by_bits ? AddStep(TotalOrderLoop(type), {slot}) : Widen(slot, type);
    return AddStep(CompareLoop(hlo.comparison_direction(), by_bits ? S64 : type), in);
  }

  // Only the last steps write to the caller's memory, when no input will be read any more.
  void SetResults(std::vector<int> slots, const std::vector<PrimitiveType>& types) {
    result_types_ = types;
    for (PrimitiveType type : types) widths_.push_back(WidthOf(type));
    if (slots.size() == 1 && !steps_.empty() && steps_.back().out == slots[0]) {
      results_ = slots;
      return;
    }
    for (size_t i = 0; i < slots.size(); ++i) {
      if (slots[i] < input_types_.size()) slots[i] = AddCopy(slots[i], types[i]);
    }
    for (size_t i = 0; i < slots.size(); ++i) results_.push_back(AddCopy(slots[i], types[i]));
  }

  void Allocate(int64_t block) {
    block_ = block;
    memory_.reset(new uint64_t[slots_.size() * block]);
    for (size_t i = 0; i < slots_.size(); ++i)
      slots_[i] = reinterpret_cast<char*>(&memory_[i * block]);
    for (auto [slot, value] : constants_) {
      Fill(View(slots_[slot], WidthOf(TypeOf(*value)), {block}), *value);
    }
  }

  std::vector<PrimitiveType> input_types_, result_types_;
  Dims widths_;  // of the inputs, then of the results
  std::vector<Step> steps_;
  std::vector<std::pair<int, const Literal*>> constants_;
  std::vector<char*> slots_;  // the inputs come first
  std::vector<int> results_;
  std::unique_ptr<uint64_t[]> memory_;
  int64_t block_ = 0;
};

// The array in another type, with the same layout. Both types must have loops.
inline Literal ConvertedArray(const Literal& array, PrimitiveType type) {
  Literal converted(ShapeUtil::ChangeElementType(array.shape(), type));
  ScalarFunction::Conversion(TypeOf(array), type)
      .Apply({BytesOf(array)}, {BytesOf(converted)}, ShapeUtil::ElementsIn(array.shape()));
  return converted;
}

// An array converted to each of some types in turn. It is copied only where the type changes.
class AsType {
 public:
  AsType(const Literal& array, std::initializer_list<PrimitiveType> types) : array_(&array) {
    for (PrimitiveType type : types) {
      if (type == TypeOf(*array_)) continue;
      converted_ = ConvertedArray(*array_, type);
      array_ = &converted_;
    }
  }
  AsType(const AsType&) = delete;

  View view() const { return *array_; }

 private:
  const Literal* array_;
  Literal converted_;
};

inline Literal ToType(Literal array, PrimitiveType type) {
  return TypeOf(array) == type ? std::move(array) : ConvertedArray(array, type);
}

inline Result Elementwise(const HloInstruction& hlo, const Operands& operands) {
  const Shape& shape = hlo.shape();
  if (hlo.opcode() == HloOpcode::kBitcastConvert) return std::nullopt;  // the stock one is a memcpy
  for (int i = 0; i < operands.size(); ++i) {
    if (operands[i].shape().dimensions() != shape.dimensions()) return std::nullopt;
  }
  std::optional<ScalarFunction> function = ScalarFunction::Of(hlo);
  if (!function) return std::nullopt;

  // The elements are paired up in the order in which the result lies in memory.
  const Dims order = InMemoryOrder(shape, OtherAxes(shape.dimensions().size(), {}));
  std::vector<Packed> packed;
  std::vector<char*> inputs;
  int reused = -1;
  for (int i = 0; i < operands.size(); ++i) {
    if (!HasLayoutOf(shape, operands[i])) {
      inputs.push_back(packed.emplace_back(View(operands[i]).Axes(order)).data());
      continue;
    }
    inputs.push_back(BytesOf(operands[i]));
    if (operands.IsDisposable(i) && TypeOf(operands[i]) == shape.element_type()) reused = i;
  }
  Literal result = reused < 0 ? Literal(shape) : operands.Take(reused);
  if (reused >= 0) inputs[reused] = BytesOf(result);  // a small literal's data moves with it
  function->Apply(inputs, {BytesOf(result)}, ShapeUtil::ElementsIn(shape));
  return result;
}

}  // namespace xla_golden
