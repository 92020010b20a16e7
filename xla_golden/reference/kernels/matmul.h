// Matrix multiplication, for dots and convolutions.
//
// Vectors run across the columns of the result, never along a sum. So each sum adds its terms in
// a fixed order, whatever the size of the vectors.

#pragma once

#include <complex>

#include "elementwise.h"

namespace xla_golden {

// The type that products are summed in, or PRIMITIVE_TYPE_INVALID if the kernels do not cover
// this dot or convolution.
inline PrimitiveType SumType(const HloInstruction& hlo) {
  const PrimitiveType type = hlo.shape().element_type();
  const bool is_complex = primitive_util::IsComplexType(type);
  bool covered = hlo.operand_count() == 2 && type != PRED;
  for (const HloInstruction* operand : hlo.operands()) {
    const PrimitiveType from = operand->shape().element_type();
    covered &= is_complex ? from == type : HasLoops(from);
  }
  for (int precision : hlo.precision_config().operand_precision()) {
    covered &= precision <= PrecisionConfig::HIGHEST;  // beyond it, operands are packed
  }
  return !covered ? PRIMITIVE_TYPE_INVALID : is_complex ? type : WideType(type);
}

// Calls `use` with a value of a type that SumType gave. All integers wrap around alike.
template <typename Use>
void WithSumType(PrimitiveType type, Use use) {
  switch (type) {
    case F32: return use(float{});
    case F64: return use(double{});
    case C64: return use(std::complex<float>{});
    case C128: return use(std::complex<double>{});
    default: return use(uint64_t{});
  }
}

enum class Summation {
  kRunning,  // each term is added to the total so far
  kBlocked,  // each block of terms is summed on its own first, which is more accurate
};

// Adds a × b to c. The rows of `a` and of `c` start at the given offsets; `b` is row-major.
template <typename T>
struct MatrixProduct {
  const T* a;
  const Dims& a_rows;
  const T* b;
  T* c;
  const Dims& c_rows;
  int64_t terms, columns;
  Summation summation = Summation::kRunning;
};

constexpr int64_t kBlockTerms = 128;
constexpr int kTileRows = 6;

// A tile of the result that is two vectors wide, and is summed in registers.
template <typename T, int kVectorBytes>
struct Tile {
  typedef T Vector __attribute__((vector_size(kVectorBytes), aligned(sizeof(T))));
  static constexpr int kColumns = 2 * kVectorBytes / sizeof(T);

  // `b` holds `terms` rows of kColumns.
  static void Add(const T* const* a, const T* b, T* const* c, int64_t terms, Summation summation) {
    const bool running = summation == Summation::kRunning;
    Vector left[kTileRows] = {}, right[kTileRows] = {};
    if (running) {
#pragma GCC unroll 6
      for (int row = 0; row < kTileRows; ++row) {
        left[row] = reinterpret_cast<Vector*>(c[row])[0];
        right[row] = reinterpret_cast<Vector*>(c[row])[1];
      }
    }
    for (int64_t k = 0; k < terms; ++k) {
      const Vector* factors = reinterpret_cast<const Vector*>(b + k * kColumns);
#pragma GCC unroll 6
      for (int row = 0; row < kTileRows; ++row) {
        left[row] += a[row][k] * factors[0];
        right[row] += a[row][k] * factors[1];
      }
    }
#pragma GCC unroll 6
    for (int row = 0; row < kTileRows; ++row) {
      Vector* out = reinterpret_cast<Vector*>(c[row]);
      out[0] = running ? left[row] : out[0] + left[row];
      out[1] = running ? right[row] : out[1] + right[row];
    }
  }
};

template <typename T, int kVectorBytes>
void AddInTiles(const MatrixProduct<T>& product) {
  constexpr int64_t kWidth = Tile<T, kVectorBytes>::kColumns;
  constexpr int64_t kBlockColumns = 2048 / sizeof(T);
  const int64_t rows = product.a_rows.size();
  // A block of `b`, cut into strips as wide as a tile. It stays in the cache for all rows.
  const int64_t capacity =
      std::min(kBlockTerms, product.terms) * (std::min(kBlockColumns, product.columns) + kWidth);
  const std::unique_ptr<T[]> memory(new T[capacity + kWidth]);
  T* const strips =
      memory.get() + -reinterpret_cast<uintptr_t>(memory.get()) % (2 * kVectorBytes) / sizeof(T);
  // Stands in for the result where a tile sticks out of it.
  T spare[kTileRows][kWidth] = {};

  for (int64_t left = 0; left < product.columns; left += kBlockColumns) {
    const int64_t columns = std::min(kBlockColumns, product.columns - left);
    for (int64_t first = 0; first < product.terms; first += kBlockTerms) {
      const int64_t terms = std::min(kBlockTerms, product.terms - first);
      for (int64_t k = 0; k < terms; ++k) {
        const T* from = product.b + (first + k) * product.columns + left;
        for (int64_t j = 0; j < columns; j += kWidth) {
          T* to = strips + j * terms + k * kWidth;
          if (j + kWidth <= columns) {
            std::memcpy(to, from + j, kWidth * sizeof(T));
          } else {
            std::fill(std::copy(from + j, from + columns, to), to + kWidth, T{0});
          }
        }
      }
      for (int64_t top = 0; top < rows; top += kTileRows) {
        const int height = std::min<int64_t>(kTileRows, rows - top);
        const T* a[kTileRows];
        for (int i = 0; i < kTileRows; ++i) {
          a[i] = product.a + product.a_rows[top + std::min(i, height - 1)] + first;
        }
        for (int64_t j = 0; j < columns; j += kWidth) {
          const int64_t width = std::min(kWidth, columns - j);
          auto result = [&](int i) { return product.c + product.c_rows[top + i] + left + j; };
          T* c[kTileRows];
          for (int i = 0; i < kTileRows; ++i)
            c[i] = i < height && width == kWidth ? result(i) : spare[i];
          for (int i = 0; i < height && width < kWidth; ++i)
            std::copy_n(result(i), width, spare[i]);
          Tile<T, kVectorBytes>::Add(a, strips + j * terms, c, terms, product.summation);
          for (int i = 0; i < height && width < kWidth; ++i)
            std::copy_n(spare[i], width, result(i));
        }
      }
    }
  }
}

template <typename T>
void Add(const MatrixProduct<T>& product) {
  if constexpr (std::is_floating_point_v<T>) {
    if (!HasWideVectors()) return AddInTiles<T, 16>(product);
    WithWideVectors([&] { AddInTiles<T, 32>(product); });
  } else {  // always a running sum
    const int64_t columns = product.columns;
    for (size_t i = 0; i < product.a_rows.size(); ++i) {
      T* c = product.c + product.c_rows[i];
      for (int64_t k = 0; k < product.terms; ++k) {
        const T a = product.a[product.a_rows[i] + k], *b = product.b + k * columns;
        for (int64_t j = 0; j < columns; ++j) c[j] += a * b[j];
      }
    }
  }
}

}  // namespace xla_golden
