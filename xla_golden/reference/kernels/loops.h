// The loops of elementwise ops, each over a run of elements.
//
// As in the stock evaluator, arithmetic is done in one of four wide types: float (also for the
// 16-bit floats), double, int64_t and uint64_t (also for booleans).

#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "arrays.h"

namespace xla_golden {

// What a few ops need besides their operands.
struct Settings {
  int bits = 0;                              // of the type before widening, for shifts
  int exponent_bits = 0, mantissa_bits = 0;  // for reduce-precision
};

// `out` may be one of `in`.
using Loop = void (*)(char* const* in, char* out, int64_t count, Settings settings);

// The type that arithmetic on `type` is done in, or PRIMITIVE_TYPE_INVALID if there are no loops.
inline PrimitiveType WideType(PrimitiveType type) {
  switch (type) {
    case F16:
    case BF16:
    case F32: return F32;
    case F64: return F64;
    case S8:
    case S16:
    case S32:
    case S64: return S64;
    case PRED:
    case U8:
    case U16:
    case U32:
    case U64: return U64;
    default: return PRIMITIVE_TYPE_INVALID;
  }
}

inline bool HasLoops(PrimitiveType type) { return WideType(type) != PRIMITIVE_TYPE_INVALID; }

// Calls `use` with a value of the wide type of `type`.
template <typename Use>
Loop WithWideType(PrimitiveType type, Use use) {
  switch (WideType(type)) {
    case F32: return use(float{});
    case F64: return use(double{});
    case S64: return use(int64_t{});
    case U64: return use(uint64_t{});
    default: return nullptr;
  }
}

// The loop that applies `function`, a lambda without captures, to operands of type T. It is
// given three operands and the settings, and ignores those that it does not need.
template <typename T, typename Function>
Loop LoopOf(Function function) {
  static const Function apply = function;
  return [](char* const* in, char* out_bytes, int64_t count, Settings settings) {
    auto *a = reinterpret_cast<T*>(in[0]), *b = reinterpret_cast<T*>(in[1]);
    auto* c = reinterpret_cast<T*>(in[2]);
    auto* out = reinterpret_cast<decltype(apply(*a, *b, *c, settings))*>(out_bytes);
#pragma GCC ivdep
    for (int64_t i = 0; i < count; ++i) out[i] = apply(a[i], b[i], c[i], settings);
  };
}

// The loop for an expression in the operands a, b and c, which are of type T.
#define XG_LOOP(Out, expression) \
  LoopOf<T>([](const T& a, const T& b, const T& c, Settings settings) -> Out { return expression; })

// Floats become integers by truncation, and saturate. NaN becomes zero.
template <typename To, typename From>
To Converted(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (x != x) return 0;
    if (x >= static_cast<From>(Limits::max())) return Limits::max();
    if (x <= static_cast<From>(Limits::min())) return Limits::min();
  }
  return static_cast<To>(x);
}

template <typename T, typename To>
Loop ConvertLoop() {
  return XG_LOOP(To, Converted<To>(a));
}

// Converts `type` to its wide type, which loses nothing. Null if it is wide already.
inline Loop WidenLoop(PrimitiveType type) {
  switch (type) {
    case F16: return ConvertLoop<Eigen::half, float>();
    case BF16: return ConvertLoop<Eigen::bfloat16, float>();
    case S8: return ConvertLoop<int8_t, int64_t>();
    case S16: return ConvertLoop<int16_t, int64_t>();
    case S32: return ConvertLoop<int32_t, int64_t>();
    case PRED:
    case U8: return ConvertLoop<uint8_t, uint64_t>();
    case U16: return ConvertLoop<uint16_t, uint64_t>();
    case U32: return ConvertLoop<uint32_t, uint64_t>();
    default: return nullptr;
  }
}

// Converts a wide type to any type that has loops.
inline Loop NarrowLoop(PrimitiveType wide, PrimitiveType to) {
  return WithWideType(wide, [to](auto zero) -> Loop {
    using T = decltype(zero);
    switch (to) {
      case PRED: return ConvertLoop<T, bool>();
      case F16: return ConvertLoop<T, Eigen::half>();
      case BF16: return ConvertLoop<T, Eigen::bfloat16>();
      case F32: return ConvertLoop<T, float>();
      case F64: return ConvertLoop<T, double>();
      case S8: return ConvertLoop<T, int8_t>();
      case S16: return ConvertLoop<T, int16_t>();
      case S32: return ConvertLoop<T, int32_t>();
      case S64: return ConvertLoop<T, int64_t>();
      case U8: return ConvertLoop<T, uint8_t>();
      case U16: return ConvertLoop<T, uint16_t>();
      case U32: return ConvertLoop<T, uint32_t>();
      case U64: return ConvertLoop<T, uint64_t>();
      default: return nullptr;
    }
  });
}

// Both pass NaN on, and give `a` on a tie such as 0 against -0.
template <typename T>
T Maximum(T a, T b) {
  return ((a >= b) | (a != a)) ? a : b;
}

template <typename T>
T Minimum(T a, T b) {
  return ((a <= b) | (a != a)) ? a : b;
}

template <typename T>
using SignedBits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

// Rounds to the nearest value of a smaller format, ties to even. That format has no subnormals.
template <typename T>
T ReducePrecision(T x, Settings to) {
  using Limits = std::numeric_limits<T>;
  using Bits = std::make_unsigned_t<SignedBits<T>>;
  constexpr int kMantissa = Limits::digits - 1, kExponent = 8 * sizeof(T) - Limits::digits;
  if (x != x) return to.mantissa_bits > 0 ? x : Limits::infinity();
  Bits size = BitCast<Bits>(std::abs(x));
  if (int dropped = kMantissa - to.mantissa_bits; dropped > 0) {
    Bits odd = (size >> dropped) & 1;
    size = (size + (Bits{1} << (dropped - 1)) - 1 + odd) >> dropped << dropped;
  }
  if (to.exponent_bits < kExponent) {
    int exponent = static_cast<int>(size >> kMantissa) - (Limits::max_exponent - 1);
    int largest = (1 << (to.exponent_bits - 1)) - 1;
    if (exponent > largest) return std::copysign(Limits::infinity(), x);
    if (exponent <= -largest) size = 0;
  }
  return std::copysign(BitCast<T>(size), x);
}

template <typename T>
Loop FloatLoop(HloOpcode opcode) {
  switch (opcode) {
    case HloOpcode::kAdd: return XG_LOOP(T, a + b);
    case HloOpcode::kSubtract: return XG_LOOP(T, a - b);
    case HloOpcode::kMultiply: return XG_LOOP(T, a * b);
    case HloOpcode::kDivide: return XG_LOOP(T, a / b);
    case HloOpcode::kRemainder: return XG_LOOP(T, std::fmod(a, b));
    case HloOpcode::kPower: return XG_LOOP(T, a == 1 || b == 0 ? 1 : std::pow(a, b));
    case HloOpcode::kAtan2: return XG_LOOP(T, std::atan2(a, b));
    case HloOpcode::kNegate: return XG_LOOP(T, -a);
    case HloOpcode::kAbs: return XG_LOOP(T, std::abs(a));
    case HloOpcode::kSign: return XG_LOOP(T, a > 0 ? 1 : a < 0 ? -1 : a);
    case HloOpcode::kFloor: return XG_LOOP(T, std::floor(a));
    case HloOpcode::kCeil: return XG_LOOP(T, std::ceil(a));
    case HloOpcode::kRoundNearestAfz: return XG_LOOP(T, std::round(a));
    case HloOpcode::kRoundNearestEven: return XG_LOOP(T, std::nearbyint(a));
    case HloOpcode::kSqrt: return XG_LOOP(T, std::sqrt(a));
    case HloOpcode::kRsqrt: return XG_LOOP(T, 1 / std::sqrt(a));
    case HloOpcode::kCbrt: return XG_LOOP(T, std::cbrt(a));
    case HloOpcode::kExp: return XG_LOOP(T, std::exp(a));
    case HloOpcode::kExpm1: return XG_LOOP(T, std::expm1(a));
    case HloOpcode::kLog: return XG_LOOP(T, std::log(a));
    case HloOpcode::kLog1p: return XG_LOOP(T, std::log1p(a));
    case HloOpcode::kLogistic: return XG_LOOP(T, 1 / (1 + std::exp(-a)));
    case HloOpcode::kTanh: return XG_LOOP(T, std::tanh(a));
    case HloOpcode::kErf: return XG_LOOP(T, std::erf(a));
    case HloOpcode::kSin: return XG_LOOP(T, std::sin(a));
    case HloOpcode::kCos: return XG_LOOP(T, std::cos(a));
    case HloOpcode::kTan: return XG_LOOP(T, std::tan(a));
    case HloOpcode::kReducePrecision: return XG_LOOP(T, ReducePrecision(a, settings));
    case HloOpcode::kIsFinite: return XG_LOOP(bool, std::isfinite(a));
    default: return nullptr;
  }
}

// Division by zero gives all ones, and the one quotient that overflows wraps around.
template <typename T>
T Quotient(T a, T b) {
  if (b == 0) return ~T{0};
  if (std::is_signed_v<T> && b == T(-1)) return -static_cast<uint64_t>(a);
  return a / b;
}

template <typename T>
T Remainder(T a, T b) {
  if (b == 0) return a;
  return std::is_signed_v<T> && b == T(-1) ? 0 : a % b;
}

// Shifts the low `bits` of `a`. As an int64_t it fills with their top bit, as a uint64_t with zero.
template <typename Filling>
uint64_t ShiftRight(uint64_t a, uint64_t distance, int bits) {
  Filling value = static_cast<Filling>(a << (64 - bits)) >> (64 - bits);
  return distance < bits ? value >> distance : value >> (bits - 1) >> 1;
}

// The ops for which the sign makes no difference.
inline Loop WrappingLoop(HloOpcode opcode) {
  using T = uint64_t;
  switch (opcode) {
    case HloOpcode::kAdd: return XG_LOOP(T, a + b);
    case HloOpcode::kSubtract: return XG_LOOP(T, a - b);
    case HloOpcode::kMultiply: return XG_LOOP(T, a * b);
    case HloOpcode::kNegate: return XG_LOOP(T, -a);
    case HloOpcode::kShiftLeft: return XG_LOOP(T, b < 64 ? a << b : 0);
    case HloOpcode::kShiftRightLogical: return XG_LOOP(T, ShiftRight<T>(a, b, settings.bits));
    case HloOpcode::kShiftRightArithmetic:
      return XG_LOOP(T, ShiftRight<int64_t>(a, b, settings.bits));
    default: return nullptr;
  }
}

template <typename T>
Loop IntegerLoop(HloOpcode opcode) {
  switch (opcode) {
    case HloOpcode::kDivide: return XG_LOOP(T, Quotient(a, b));
    case HloOpcode::kRemainder: return XG_LOOP(T, Remainder(a, b));
    case HloOpcode::kAbs: return XG_LOOP(T, a < 0 ? -static_cast<uint64_t>(a) : a);
    case HloOpcode::kSign: return XG_LOOP(T, (a > 0) - (a < 0));
    default: return WrappingLoop(opcode);
  }
}

// The loop of an op on the wide type of `type`, or null if there is none.
inline Loop ArithmeticLoop(HloOpcode opcode, PrimitiveType type) {
  return WithWideType(type, [=](auto zero) -> Loop {
    using T = decltype(zero);
    if (opcode == HloOpcode::kMaximum) return XG_LOOP(T, Maximum(a, b));
    if (opcode == HloOpcode::kMinimum) return XG_LOOP(T, Minimum(a, b));
    if (opcode == HloOpcode::kClamp) return XG_LOOP(T, Minimum(c, Maximum(b, a)));
    if constexpr (std::is_floating_point_v<T>) {
      return FloatLoop<T>(opcode);
    } else {
      return type == PRED ? nullptr : IntegerLoop<T>(opcode);
    }
  });
}

inline Loop CompareLoop(ComparisonDirection direction, PrimitiveType type) {
  return WithWideType(type, [direction](auto zero) -> Loop {
    using T = decltype(zero);
    switch (direction) {
      case ComparisonDirection::kEq: return XG_LOOP(bool, a == b);
      case ComparisonDirection::kNe: return XG_LOOP(bool, a != b);
      case ComparisonDirection::kLt: return XG_LOOP(bool, a < b);
      case ComparisonDirection::kLe: return XG_LOOP(bool, a <= b);
      case ComparisonDirection::kGt: return XG_LOOP(bool, a > b);
      case ComparisonDirection::kGe: return XG_LOOP(bool, a >= b);
    }
    return nullptr;
  });
}

// Turns the bits of floats into int64_t that are ordered -NaN < -inf < -0 < 0 < inf < NaN.
template <typename T>
Loop TotalOrderLoop() {
  return XG_LOOP(int64_t, a < 0 ? a ^ std::numeric_limits<T>::max() : a);
}

inline Loop TotalOrderLoop(PrimitiveType type) {
  if (type == F64) return TotalOrderLoop<int64_t>();
  return type == F32 ? TotalOrderLoop<int32_t>() : TotalOrderLoop<int16_t>();
}

template <typename T>
void SelectLoop(char* const* in, char* out_bytes, int64_t count, Settings) {
  auto* which = reinterpret_cast<uint8_t*>(in[0]);
  auto *on_true = reinterpret_cast<T*>(in[1]), *on_false = reinterpret_cast<T*>(in[2]);
  auto* out = reinterpret_cast<T*>(out_bytes);
#pragma GCC ivdep
  for (int64_t i = 0; i < count; ++i) {
    T yes = on_true[i], no = on_false[i];
    out[i] = which[i] ? yes : no;
  }
}

template <typename T>
Loop BitLoop(HloOpcode opcode) {
  switch (opcode) {
    case HloOpcode::kAnd: return XG_LOOP(T, a & b);
    case HloOpcode::kOr: return XG_LOOP(T, a | b);
    case HloOpcode::kXor: return XG_LOOP(T, a ^ b);
    case HloOpcode::kNot: return XG_LOOP(T, ~a);
    case HloOpcode::kCopy: return XG_LOOP(T, a);
    case HloOpcode::kSelect: return SelectLoop<T>;
    default: return nullptr;
  }
}

// The loop of an op that only moves or combines bits, and so needs no widening; or null.
inline Loop BitLoop(HloOpcode opcode, PrimitiveType type) {
  if (type == PRED && opcode == HloOpcode::kNot) {
    using T = uint8_t;
    return XG_LOOP(T, !a);
  }
  switch (WidthOf(type)) {
    case 1: return BitLoop<uint8_t>(opcode);
    case 2: return BitLoop<uint16_t>(opcode);
    case 4: return BitLoop<uint32_t>(opcode);
    default: return BitLoop<uint64_t>(opcode);
  }
}

#undef XG_LOOP

}  // namespace xla_golden
