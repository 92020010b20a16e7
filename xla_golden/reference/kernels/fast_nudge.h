// The nudge of ../nudge.h for real arrays, with the same bits. It works on a block of elements at
// a time, in loops without branches that the compiler can vectorize.

#pragma once

#include "../nudge.h"
#include "elementwise.h"

namespace xla_golden {

class BlockNudger {
 public:
  static constexpr int kBlock = 256;

  BlockNudger(Noise& noise, const NudgeConfig& config, PrimitiveType type)
      : noise_(noise),
        rule_(config.rule),
        gain_(config.gain),
        narrow_(WidthOf(type) < 4),
        epsilon_(std::ldexp(1.0, 1 - primitive_util::SignificandWidth(type))),
        tiny_(std::ldexp(1.0, primitive_util::UnderflowExponent(type) - 1)) {}

  double x[kBlock];             // the values, which Run changes
  double a[kBlock], b[kBlock];  // the witnesses
  bool has_witnesses = false;
  bool all_exact = false;
  bool products_fit = false;  // whether the product of any two of them is exact in a double

  void Run(int count) {
    if (rule_ < Rule::kFlush) {
      Draw(count);
      if (!all_exact) Move(count);
    } else {
      Reformat(count);
    }
    if (noise_.flush && tiny_ < 1e-30) {
      const double tiny = tiny_;
      for (int i = 0; i < count; ++i)
        x[i] = std::abs(x[i]) < tiny ? std::copysign(0.0, x[i]) : x[i];
    }
  }

 private:
  static constexpr uint64_t kSign = uint64_t{1} << 63, kMantissa = (uint64_t{1} << 52) - 1;

  static bool IsOrdinary(double value) {
    return (value != 0) & (std::abs(value) <= std::numeric_limits<double>::max());
  }

  // The largest power of two that is at most the size of a normal number.
  static double Binade(double value) {
    return BitCast<double>(BitCast<uint64_t>(value) & ~kSign & ~kMantissa);
  }

  static double Truncated(double value, int digits) {
    return BitCast<double>(BitCast<uint64_t>(value) >> (53 - digits) << (53 - digits));
  }

  static double RoundedToBfloat16(double value) {
    const uint64_t bits = BitCast<uint64_t>(value), odd = (bits >> 45) & 1;
    return Truncated(BitCast<double>(bits + (uint64_t{1} << 44) - 1 + odd), 8);
  }

  // Noise::Ulps for the draw that leaves the generator in `state`.
  static double Ulps(uint64_t state, bool narrow, uint64_t mirror) {
    const uint64_t bits = Noise::Mix(state), two = BitCast<uint64_t>(2.0);
    const uint64_t last_bit = -((bits >> 11) & 1) & BitCast<uint64_t>(0x1p-52);
    const double size = narrow ? BitCast<double>(BitCast<uint64_t>(1.0) + (bits >> 63 << 52))
                               : BitCast<double>(two | bits >> 12) + BitCast<double>(last_bit);
    return BitCast<double>(BitCast<uint64_t>(size) | (~bits ^ mirror) << 63);
  }

  void Draw(int count) {
    const uint64_t mirror = noise_.mirror;
    uint64_t state = noise_.state;
    noise_.state += count * Noise::kIncrement;
    if (narrow_) {
      for (int i = 0; i < count; ++i) ulps_[i] = Ulps(state += Noise::kIncrement, true, mirror);
    } else {
      for (int i = 0; i < count; ++i) ulps_[i] = Ulps(state += Noise::kIncrement, false, mirror);
    }
  }

  // Sets the ulps to zero wherever `is_exact(value, a, b)`.
  template <typename IsExact>
  void Spare(int count, IsExact is_exact) {
    for (int i = 0; i < count; ++i) {
      const double ulps = ulps_[i];
      ulps_[i] = is_exact(x[i], a[i], b[i]) ? 0 : ulps;
    }
  }

  void SpareExact(int count) {
    auto sums_to = [](double r, double a, double b) { return (r - a == b) & (r - b == a); };
    switch (rule_) {
      case Rule::kAdd: return Spare(count, sums_to);
      case Rule::kSubtract:
        return Spare(count, [&](double r, double a, double b) { return sums_to(r, a, -b); });
      case Rule::kConvert:
      case Rule::kScatter: return Spare(count, [](double r, double a, double) { return r == a; });
      case Rule::kFunction:
      case Rule::kBounded:
        return Spare(count, [](double r, double a, double) {
          return ((a == 0) | (std::abs(a) == HUGE_VAL)) & (std::abs(r) == 1);
        });
      case Rule::kMultiply:
        if (!products_fit) break;
        return Spare(count, [](double r, double a, double b) { return a * b == r; });
      case Rule::kSqrt:
        if (!products_fit) break;
        return Spare(count, [](double r, double a, double) { return r * r == a; });
      case Rule::kDivide:
        if (!products_fit) break;
        return Spare(count, [](double, double, double b) {
          return IsOrdinary(b) & (std::abs(b) == Binade(b));
        });
      default: break;
    }
    Spare(count, [this](double r, double a, double b) { return Exact(rule_, r, a, b); });
  }

  void Move(int count) {
    if (has_witnesses) SpareExact(count);
    const double gain = gain_, tiny = tiny_, epsilon = epsilon_;
    const double limit = rule_ == Rule::kBounded ? 1 : HUGE_VAL;
    for (int i = 0; i < count; ++i) {
      const double value = x[i], size = std::abs(value), ulps = ulps_[i];
      const double step = gain * ulps * (Binade(size > tiny ? size : tiny) * epsilon);
      const double sign = std::copysign(1.0, value);
      double moved = size + sign * step;
      moved = moved > 0 ? moved : 0;  // rounding keeps the sign
      moved = moved < limit ? moved : limit;
      x[i] = IsOrdinary(value) & (ulps != 0) ? sign * moved : value;
    }
  }

  template <typename Change>
  void ChangeOrdinary(int count, Change change) {
    for (int i = 0; i < count; ++i) {
      const double value = x[i], changed = change(value, i);
      x[i] = IsOrdinary(value) ? changed : value;
    }
  }

  void Reformat(int count) {
    if (rule_ == Rule::kTf32) {
      ChangeOrdinary(count, [](double value, int) { return Truncated(value, 11); });
    } else if (rule_ == Rule::kBfloat16) {
      ChangeOrdinary(count, [](double value, int) { return RoundedToBfloat16(value); });
    } else if (rule_ == Rule::kRange) {
      ChangeOrdinary(count, [](double value, int) {
        const double narrowed = static_cast<float>(value), size = std::abs(narrowed);
        return (size >= std::numeric_limits<float>::min()) & (size < HUGE_VAL) ? value : narrowed;
      });
    } else if (rule_ == Rule::kCoarse) {
      // Only the values that move use up a draw.
      uint64_t states[kBlock], state = noise_.state;
      for (int i = 0; i < count; ++i) {
        states[i] = IsOrdinary(x[i]) & (Truncated(x[i], 8) != x[i]) ? Noise::kIncrement : 0;
      }
      for (int i = 0; i < count; ++i) states[i] = state += states[i];
      noise_.state = state;
      const uint64_t mirror = noise_.mirror;
      ChangeOrdinary(count, [&](double value, int i) {
        const double moved = value + Ulps(states[i], true, mirror) * (Binade(value) * 0x1p-7);
        return Truncated(value, 8) == value ? value : moved;
      });
    }
  }

  Noise& noise_;
  const Rule rule_;
  const double gain_;
  const bool narrow_;
  const double epsilon_, tiny_;  // the type's ulp at 1, and its smallest normal number
  double ulps_[kBlock];
};

inline Result FastNudge(Noise& noise, const HloInstruction& hlo, const Operands& operands) {
  auto is_real = [](PrimitiveType type) { return WideType(type) == F32 || type == F64; };
  const PrimitiveType type = TypeOf(operands[0]);
  const std::optional<NudgeConfig> config = NudgeConfig::Of(hlo);
  if (!config || !is_real(type) || config->rule == Rule::kFft) return std::nullopt;
  if (type == F64 && config->rule > Rule::kRange) return std::nullopt;
  const Dims sizes = SizesOf(operands[0].shape());
  const int witnesses = config->rule == Rule::kSum ? 0 : std::min(operands.size() - 1, 2);
  for (int i = 1; i <= witnesses; ++i) {
    if (!is_real(TypeOf(operands[i])) || SizesOf(operands[i].shape()) != sizes) return std::nullopt;
  }

  BlockNudger nudger(noise, *config, type);
  nudger.has_witnesses = witnesses > 0;
  nudger.products_fit = true;
  for (int i = 0; i <= witnesses; ++i) nudger.products_fit &= TypeOf(operands[i]) != F64;
  if (witnesses == 1) std::fill_n(nudger.b, BlockNudger::kBlock, 0.0);
  if (config->rule == Rule::kSum) {
    std::vector<const Literal*> factors;
    for (int i = 1; i < operands.size(); ++i) factors.push_back(&operands[i]);
    nudger.all_exact = SumsAreExact(config->terms, factors, primitive_util::SignificandWidth(type));
  }

  const bool in_place = operands.IsDisposable(0) && IsRowMajor(operands[0]);
  Literal result = in_place ? operands.Take(0) : NewArray(type, sizes);
  std::vector<Packed> arrays;
  std::vector<ScalarFunction> loads;
  Dims widths;
  for (int i = 0; i <= witnesses; ++i) {
    const Literal& array = i == 0 && in_place ? result : operands[i];
    arrays.emplace_back(array);
    loads.push_back(ScalarFunction::Conversion(TypeOf(array), F64));
    widths.push_back(WidthOf(TypeOf(array)));
  }
  ScalarFunction store = ScalarFunction::Conversion(F64, type);
  char* const out = BytesOf(result);
  char* const blocks[] = {reinterpret_cast<char*>(nudger.x), reinterpret_cast<char*>(nudger.a),
                          reinterpret_cast<char*>(nudger.b)};
  for (int64_t done = 0, total = Count(sizes); done < total; done += BlockNudger::kBlock) {
    const int count = std::min<int64_t>(BlockNudger::kBlock, total - done);
    for (int i = 0; i <= witnesses; ++i) {
      loads[i].Apply({arrays[i].data() + done * widths[i]}, {blocks[i]}, count);
    }
    auto run = [&] { nudger.Run(count); };
    HasWideVectors() ? WithWideVectors(run) : run();
    store.Apply({blocks[0]}, {out + done * widths[0]}, count);
  }
  return result;
}

}  // namespace xla_golden
