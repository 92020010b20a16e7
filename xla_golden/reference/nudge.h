// The custom call that simulates another compiler's rounding while budgets are measured.
// protos/noise.py places the calls and protos/rounding.py documents the rules; a reference run
// has none. kernels/fast_nudge.h gives the same bits faster, so a rule must change in both.

#pragma once

#include <cmath>
#include <complex>
#include <cstdio>
#include <limits>
#include <optional>
#include <vector>

#include "reply.h"
#include "xla/hlo/ir/hlo_instruction.h"
#include "xla/literal.h"
#include "xla/primitive_util.h"

namespace xla_golden {

inline constexpr char kNudgeTarget[] = "xla_golden.nudge";

struct Noise {
  uint64_t state;
  bool mirror;  // the same nudges as the run with this seed, in the opposite direction
  bool flush;   // subnormals become zero, as in compiled code

  // The generator is SplitMix64: a counter, and a function that mixes its bits.
  static constexpr uint64_t kIncrement = 0x9e3779b97f4a7c15;

  static uint64_t Mix(uint64_t z) {
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  // Never near zero, so that few runs suffice; varied, so that two nudges seldom cancel.
  double Ulps(bool narrow) {
    uint64_t bits = Mix(state += kIncrement);
    double size = narrow ? 1 + (bits >> 63) : 2 + (bits >> 11) * 0x1p-52;
    return (bits & 1) != mirror ? size : -size;
  }
};

// Calls `use(pointer, count, parts)` on a float array's reals; a complex number has two parts.
template <typename Use>
void WithReals(xla::Literal& array, Use use) {
  void* data = array.untyped_data();
  int64_t count = xla::ShapeUtil::ElementsIn(array.shape());
  switch (array.shape().element_type()) {
    case xla::F8E4M3FN: return use(static_cast<tsl::float8_e4m3fn*>(data), count, 1);
    case xla::F8E5M2: return use(static_cast<tsl::float8_e5m2*>(data), count, 1);
    case xla::F16: return use(static_cast<Eigen::half*>(data), count, 1);
    case xla::BF16: return use(static_cast<Eigen::bfloat16*>(data), count, 1);
    case xla::F32: return use(static_cast<float*>(data), count, 1);
    case xla::F64: return use(static_cast<double*>(data), count, 1);
    case xla::C64: return use(static_cast<float*>(data), 2 * count, 2);
    case xla::C128: return use(static_cast<double*>(data), 2 * count, 2);
    default: return;
  }
}

inline std::vector<double> Reals(const xla::Literal& array) {
  std::vector<double> reals;
  xla::Literal copy = RowMajor(array);
  WithReals(copy, [&](auto* data, int64_t count, int) {
    reals.resize(count);
    for (int64_t i = 0; i < count; ++i) reals[i] = static_cast<double>(data[i]);
  });
  return reals;
}

// The bits between the largest value's top and the lowest bit set anywhere, up to `most`.
inline double BitSpan(const xla::Literal& array, int most) {
  double largest = 0;
  int lowest = 2000;
  auto scan = [&](auto* data, int64_t count, int) {
    for (int64_t i = 0; i < count; ++i) {
      double x = std::abs(static_cast<double>(data[i]));
      if (x == 0 || !std::isfinite(x)) continue;
      int exponent;
      auto mantissa = static_cast<uint64_t>(std::frexp(x, &exponent) * 0x1p53);
      lowest = std::min(lowest, exponent - 53 + __builtin_ctzll(mantissa));
      largest = std::max(largest, x);
      if (std::ilogb(largest) - lowest > most) return;
    }
  };
  WithReals(const_cast<xla::Literal&>(array), scan);
  return largest ? std::log2(largest) - lowest : 0;
}

// Whether products of the factors have so few bits that every order of summing them is exact.
inline bool SumsAreExact(int64_t terms, absl::Span<const xla::Literal* const> factors, int digits) {
  double bits = std::log2(terms);
  for (const xla::Literal* factor : factors) bits += BitSpan(*factor, digits);
  return bits <= digits;
}

inline bool SumIsExact(double a, double b, double sum) { return sum - a == b && sum - b == a; }

enum class Rule {  // in the order of protos/rounding.py's Rule
  kAlways, kAdd, kSubtract, kMultiply, kDivide, kSqrt, kConvert, kFunction, kBounded,
  kSum, kScatter, kFft, kFlush, kRange, kTf32, kBfloat16, kCoarse,
};

// Whether every compiler gets exactly `r` from the operands `a` and `b`.
inline bool Exact(Rule rule, double r, double a, double b) {
  int exponent;
  switch (rule) {
    case Rule::kAdd: return SumIsExact(a, b, r);
    case Rule::kSubtract: return SumIsExact(a, -b, r);
    case Rule::kMultiply: return std::fma(a, b, -r) == 0;
    case Rule::kDivide: return std::abs(std::frexp(b, &exponent)) == 0.5;
    case Rule::kSqrt: return std::fma(r, r, -a) == 0;
    case Rule::kConvert:
    case Rule::kScatter: return r == a;
    case Rule::kFunction:
    case Rule::kBounded: return (a == 0 || std::isinf(a)) && std::abs(r) == 1;
    default: return false;
  }
}

inline double Quantize(double x, int digits, bool truncate) {
  double ulp = std::ldexp(1.0, std::ilogb(x) + 1 - digits);
  return ulp * (truncate ? std::trunc(x / ulp) : std::nearbyint(x / ulp));
}

// The rules that stand for a number format rather than for an operation's rounding.
inline double Reformat(Rule rule, double x, Noise& noise) {
  switch (rule) {
    case Rule::kTf32: return Quantize(x, 11, true);
    case Rule::kBfloat16: return Quantize(x, 8, false);
    case Rule::kCoarse:
      if (Quantize(x, 8, false) == x) return x;
      return x + noise.Ulps(true) * std::ldexp(1.0, std::ilogb(x) - 7);
    case Rule::kRange: {
      float narrowed = static_cast<float>(x);
      return std::isnormal(narrowed) ? x : narrowed;
    }
    default: return x;
  }
}

// The size that each real's error is relative to, where that is not its own: the root mean
// square of its block, which is a complex number or a whole Fourier transform.
template <typename T>
std::vector<double> BlockScales(const T* data, int64_t count, int64_t block) {
  std::vector<double> scales(count / block);
  for (int64_t i = 0; i < count; ++i) {
    double x = static_cast<double>(data[i]);
    if (std::isfinite(x)) scales[i / block] = std::hypot(scales[i / block], x);
  }
  for (double& scale : scales) scale /= std::sqrt(block);
  return scales;
}

template <typename T>
void NudgeReals(T* data, int64_t count, int parts, Rule rule, double gain, int64_t terms,
                absl::Span<const xla::Literal*> witnesses, Noise& noise) {
  using Limits = std::numeric_limits<T>;
  const double tiny = static_cast<double>(Limits::min());
  // Compiled code computes with float16 and float8 in float32, where they are normal.
  const bool flush = noise.flush && tiny < 1e-30;
  bool exact = rule == Rule::kFlush;
  if (rule == Rule::kSum) exact = SumsAreExact(terms * parts, witnesses, Limits::digits);
  std::vector<double> a, b, scales;
  // The terms of a window or a reduction are no witnesses for its elements, and may be fewer.
  auto witness = [&](size_t i) {
    bool fits = i < witnesses.size() && xla::ShapeUtil::ElementsIn(witnesses[i]->shape()) == count;
    return fits ? Reals(*witnesses[i]) : std::vector<double>();
  };
  if (rule != Rule::kSum && parts == 1) a = witness(0), b = witness(1);
  const int64_t block = rule == Rule::kFft ? terms * parts : parts;
  if (block > 1) scales = BlockScales(data, count, block);

  for (int64_t i = 0; i < count; ++i) {
    double x = static_cast<double>(data[i]);
    // Drawn for every element, so that a mirrored run stays in step with its twin.
    double ulps = rule < Rule::kFlush ? noise.Ulps(sizeof(T) < 4) : 0;
    double scale = block > 1 ? scales[i / block] : std::abs(x);
    if (!std::isfinite(x) || (rule == Rule::kFft ? scale : x) == 0) continue;
    if (rule > Rule::kFlush) {
      x = Reformat(rule, x, noise);
    } else if (!exact && (a.empty() || !Exact(rule, x, a[i], b.empty() ? 0 : b[i]))) {
      int exponent = std::ilogb(std::max(scale, tiny)) + 1 - Limits::digits;
      double moved = x + gain * ulps * std::ldexp(1.0, exponent);
      if (rule == Rule::kBounded && parts == 1) moved = std::clamp(moved, -1.0, 1.0);
      // Rounding keeps a real's sign, even a subnormal's.
      x = block > 1 || std::signbit(moved) == std::signbit(x) ? moved : std::copysign(0.0, x);
    }
    data[i] = static_cast<T>(flush && std::abs(x) < tiny ? std::copysign(0.0, x) : x);
  }
}

struct NudgeConfig {
  Rule rule;
  double gain;
  int64_t terms;

  // The backend config is "rule gain terms", with the gain in hundredths.
  static std::optional<NudgeConfig> Of(const xla::HloInstruction& call) {
    int rule;
    long long terms, hundredths;
    const char* text = call.raw_backend_config_string().c_str();
    if (std::sscanf(text, "%d %lld %lld", &rule, &hundredths, &terms) != 3 || terms < 1) {
      return std::nullopt;
    }
    return NudgeConfig{static_cast<Rule>(rule), hundredths / 100.0, terms};
  }
};

// Operands: the value, then the witnesses that show whether it was rounded.
inline absl::StatusOr<xla::Literal> Nudge(Noise& noise, const xla::HloInstruction& call,
                                          absl::Span<const xla::Literal*> operands) {
  std::optional<NudgeConfig> config = NudgeConfig::Of(call);
  if (!config) return absl::InvalidArgumentError("malformed nudge");
  xla::Literal value = RowMajor(*operands[0]);
  WithReals(value, [&](auto* data, int64_t count, int parts) {
    NudgeReals(data, count, parts, config->rule, config->gain, config->terms, operands.subspan(1),
               noise);
  });
  return value;
}

}  // namespace xla_golden
