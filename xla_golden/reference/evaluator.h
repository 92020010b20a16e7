// XLA's HloEvaluator with three additions: it counts its work, so that a runaway loop can be
// stopped; it uses a kernel wherever one covers an instruction; and it frees or reuses each value
// after its last reader. With `Run::stock`, only the first remains.

#pragma once

#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

#include "kernels/kernels.h"
#include "nudge.h"
#include "reply.h"
#include "work.h"
#include "xla/hlo/evaluator/hlo_evaluator.h"

namespace xla_golden {

inline constexpr char kProbeTarget[] = "xla_golden.probe";

// Python's side of a probe. It gets the operands as row-major arrays, and may change the first.
using ProbeCallback = void (*)(int64_t number, void** operands);

// What all the nested evaluators of one run share.
struct Run {
  Noise noise;
  int64_t work_limit;
  bool stock;
  ProbeCallback on_probe;
  bool past_work_limit = false;
  absl::flat_hash_set<const HloInstruction*> loop_conditions;
  int64_t work = 0;
  int64_t kernel_calls = 0;
  absl::flat_hash_set<const HloComputation*> entered;
};

// The padder hands back dynamic results as (padded data, the size of each dimension).
inline Literal SliceToDynamic(const HloInstruction* call, absl::Span<const Literal*> operands) {
  Literal result(call->shape());
  Literal data = operands[0]->Relayout(result.shape().layout());
  std::memcpy(result.untyped_data(), data.untyped_data(), data.size_bytes());
  for (size_t d = 0; d + 1 < operands.size(); ++d) {
    if (call->shape().is_dynamic_dimension(d)) {
      result.SetDynamicSize(d, operands[d + 1]->Get<int32_t>({}));
    }
  }
  return result;
}

// Gives its first operand, as Python leaves it. protos/jumps.py places the calls.
inline Literal Probe(ProbeCallback callback, const HloInstruction* call,
                     absl::Span<const Literal*> operands) {
  Literal value = RowMajor(*operands[0]);
  if (!callback) return value;
  std::vector<Literal> others;
  for (const Literal* operand : operands.subspan(1)) others.push_back(RowMajor(*operand));
  std::vector<void*> buffers = {value.untyped_data()};
  for (Literal& other : others) buffers.push_back(other.untyped_data());
  callback(std::atoll(call->raw_backend_config_string().c_str()), buffers.data());
  return value;
}

// HloEvaluator as it is, with our custom calls. It runs the reducers that no kernel covers.
class StockEvaluator : public HloEvaluator {
 public:
  explicit StockEvaluator(Run* run) : run_(run) {
    set_use_fast_path(true);
    set_custom_call_handler([run](const HloInstruction* call,
                                  absl::Span<const Literal*> operands) -> absl::StatusOr<Literal> {
      const std::string& target = call->custom_call_target();
      if (target == "SliceToDynamic") return SliceToDynamic(call, operands);
      if (target == kNudgeTarget) return Nudge(run->noise, *call, operands);
      if (target == kProbeTarget) return Probe(run->on_probe, call, operands);
      return absl::UnimplementedError("the interpreter has no custom call " + target);
    });
  }

  std::unique_ptr<HloEvaluator> CreateEmbedded(int64_t) override {
    return std::make_unique<StockEvaluator>(run_);
  }

 protected:
  Run* const run_;
};

class Evaluator : public StockEvaluator {
 public:
  explicit Evaluator(Run* run, const Evaluator* caller = nullptr)
      : StockEvaluator(run), caller_(caller) {}

  std::unique_ptr<HloEvaluator> CreateEmbedded(int64_t limit) override {
    if (current_ && IsCombiner(*current_)) return StockEvaluator::CreateEmbedded(limit);
    return std::make_unique<Evaluator>(run_, this);
  }

  void OnEvaluateComputation(const HloComputation& computation) override {
    computation_ = run_->stock ? nullptr : &computation;
    run_->entered.insert(&computation);
    finished_readers_.clear();
    split_tuples_.clear();
  }

  absl::Status Preprocess(const HloInstruction* hlo) override {
    current_ = hlo;
    return HloEvaluator::Preprocess(hlo);
  }

  absl::Status Postprocess(const HloInstruction* hlo) override {
    run_->work += Work(*hlo);
    // Only loops are sure to pass an error up.
    if (run_->work_limit && run_->work > run_->work_limit && run_->loop_conditions.contains(hlo)) {
      run_->past_work_limit = true;
      return absl::ResourceExhaustedError("a loop ran past the work limit");
    }
    absl::Status status = HloEvaluator::Postprocess(hlo);
    if (computation_) ReleaseOperands(*hlo);
    return status;
  }

  // Elementwise ops, dots and convolutions come through DefaultAction.
#define XG_TRY_KERNEL(Handler)                                              \
  absl::Status Handler(const HloInstruction* hlo) override {                \
    return TryKernel(*hlo) ? absl::OkStatus() : HloEvaluator::Handler(hlo); \
  }
  XG_TRY_KERNEL(DefaultAction)
  XG_TRY_KERNEL(HandleBroadcast)
  XG_TRY_KERNEL(HandleCompare)
  XG_TRY_KERNEL(HandleConcatenate)
  XG_TRY_KERNEL(HandleConvert)
  XG_TRY_KERNEL(HandleCopy)
  XG_TRY_KERNEL(HandleCustomCall)
  XG_TRY_KERNEL(HandleDynamicSlice)
  XG_TRY_KERNEL(HandleDynamicUpdateSlice)
  XG_TRY_KERNEL(HandleGather)
  XG_TRY_KERNEL(HandleIsFinite)
  XG_TRY_KERNEL(HandleReduce)
  XG_TRY_KERNEL(HandleReduceWindow)
  XG_TRY_KERNEL(HandleReshape)
  XG_TRY_KERNEL(HandleReverse)
  XG_TRY_KERNEL(HandleScatter)
  XG_TRY_KERNEL(HandleSelect)
  XG_TRY_KERNEL(HandleSelectAndScatter)
  XG_TRY_KERNEL(HandleSlice)
  XG_TRY_KERNEL(HandleSort)
  XG_TRY_KERNEL(HandleTranspose)
#undef XG_TRY_KERNEL

  // Moves values into the tuple, where the stock evaluator copies them.
  absl::Status HandleTuple(const HloInstruction* hlo) override {
    if (!computation_ || !IsMovable(hlo->shape())) return HloEvaluator::HandleTuple(hlo);
    const Operands operands = OperandsOf(*hlo);
    std::vector<Literal> elements;
    for (int i = 0; i < operands.size(); ++i) elements.push_back(operands.Take(i));
    Store(*this, hlo, Literal::MoveIntoTuple(absl::MakeSpan(elements)), 0);
    return absl::OkStatus();
  }

  // A tuple that is only ever taken apart is split up, and each element moves to its last reader.
  absl::Status HandleGetTupleElement(const HloInstruction* hlo) override {
    const HloInstruction* tuple = hlo->operand(0);
    if (!split_tuples_.contains(tuple) && !Split(*tuple)) {
      return HloEvaluator::HandleGetTupleElement(hlo);
    }
    SplitTuple& split = split_tuples_[tuple];
    Literal& element = split.elements[hlo->tuple_index()];
    const bool is_last = --split.readers[hlo->tuple_index()] == 0;
    Store(*this, hlo, is_last ? std::move(element) : element.Clone(), 0);
    return absl::OkStatus();
  }

 private:
  struct SplitTuple {
    std::vector<Literal> elements;
    std::vector<int> readers;  // that are still to come, for each element
  };

  // TensorFlow 2.19 has no setter. The last argument makes the first form the preferred one.
  template <typename Self>
  static auto Store(Self& self, const HloInstruction* hlo, Literal value, int)
      -> decltype(self.SetEvaluatedLiteralFor(hlo, std::move(value))) {
    self.SetEvaluatedLiteralFor(hlo, std::move(value));
  }
  template <typename Self>
  static void Store(Self& self, const HloInstruction* hlo, Literal value, long) {
    self.evaluated_[hlo] = std::move(value);
  }

  bool TryKernel(const HloInstruction& hlo) {
    if (run_->stock) return false;
    Result result = RunKernel(hlo, OperandsOf(hlo), run_->noise);
    if (!result) return false;
    ++run_->kernel_calls;
    Store(*this, &hlo, std::move(*result), 0);
    return true;
  }

  Operands OperandsOf(const HloInstruction& hlo) {
    Operands operands;
    for (const HloInstruction* operand : hlo.operands()) {
      operands.Add(GetEvaluatedLiteralFor(operand), IsDisposable(hlo, *operand));
    }
    return operands;
  }

  // Static arrays, and tuples of them. Other values are left entirely to the stock evaluator.
  static bool IsMovable(const Shape& shape) {
    if (shape.IsTuple()) return absl::c_all_of(shape.tuple_shapes(), IsMovable);
    return shape.IsArray() && shape.is_static();
  }

  // Whether this evaluator may destroy a value once all its readers have run. It may not destroy
  // constants, the result, or arguments that their owner still needs.
  bool Owns(const HloInstruction& value) const {
    if (!computation_ || value.IsConstant() || value.IsAsynchronous() ||
        &value == computation_->root_instruction()) {
      return false;
    }
    if (value.opcode() != HloOpcode::kParameter) return true;
    if (!caller_) return false;
    const HloInstruction& call = *caller_->current_;
    // A loop gives its body a state of its own, and replaces it with what the body returns.
    if (call.opcode() == HloOpcode::kWhile) return computation_ != call.while_condition();
    return call.opcode() == HloOpcode::kCall &&
           caller_->IsDisposable(call, *call.operand(value.parameter_number()));
  }

  // Whether `reader`, which is running, is the last to need `value`, and needs it only once.
  bool IsDisposable(const HloInstruction& reader, const HloInstruction& value) const {
    auto finished = finished_readers_.find(&value);
    const int64_t before = finished == finished_readers_.end() ? 0 : finished->second;
    return before + 1 == value.user_count() && Owns(value) &&
           absl::c_count(reader.operands(), &value) == 1;
  }

  Literal& ValueOf(const HloInstruction& hlo) {
    return const_cast<Literal&>(GetEvaluatedLiteralFor(&hlo));
  }

  void ReleaseOperands(const HloInstruction& reader) {
    for (const HloInstruction* operand : reader.unique_operands()) {
      if (++finished_readers_[operand] < operand->user_count() || !Owns(*operand)) continue;
      ValueOf(*operand) = Literal();
      split_tuples_.erase(operand);
    }
  }

  bool Split(const HloInstruction& tuple) {
    if (!Owns(tuple) || !IsMovable(tuple.shape())) return false;
    std::vector<int> readers(tuple.shape().tuple_shapes().size());
    for (const HloInstruction* user : tuple.users()) {
      if (user->opcode() != HloOpcode::kGetTupleElement) return false;
      ++readers[user->tuple_index()];
    }
    split_tuples_[&tuple] = {ValueOf(tuple).DecomposeTuple(), std::move(readers)};
    return true;
  }

  const Evaluator* const caller_;
  const HloInstruction* current_ = nullptr;
  // Null where values must stay: with `Run::stock`, and in a fusion, which is evaluated on demand.
  const HloComputation* computation_ = nullptr;
  absl::flat_hash_map<const HloInstruction*, int64_t> finished_readers_;
  absl::flat_hash_map<const HloInstruction*, SplitTuple> split_tuples_;
};

}  // namespace xla_golden
