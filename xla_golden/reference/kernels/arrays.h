// What all kernels share: their operands, strided views of arrays, and copying between views.

#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <optional>
#include <vector>

#include "reply.h"
#include "xla/hlo/ir/hlo_instruction.h"
#include "xla/primitive_util.h"

namespace xla_golden {

using Dims = std::vector<int64_t>;

// What a kernel returns. Empty means "not covered", and the stock evaluator takes over.
using Result = std::optional<Literal>;

// The values that an instruction reads.
class Operands {
 public:
  // `disposable` says that nothing else will read the value, so a kernel may overwrite it.
  void Add(const Literal& value, bool disposable) { entries_.push_back({&value, disposable}); }

  int size() const { return entries_.size(); }
  const Literal& operator[](int i) const { return *entries_[i].value; }
  bool IsDisposable(int i) const { return entries_[i].disposable; }

  // The value itself if it is disposable, or else a copy. A kernel that has taken an operand
  // can no longer decline.
  Literal Take(int i) const {
    if (IsDisposable(i)) return std::move(const_cast<Literal&>((*this)[i]));
    return (*this)[i].Clone();
  }

 private:
  struct Entry {
    const Literal* value;
    bool disposable;
  };
  std::vector<Entry> entries_;
};

// Runs `body`, compiled for AVX2 if the processor has it. That changes only the speed: AVX2
// does not include fused multiply-add, and the compiler may not reorder arithmetic.
#ifdef __x86_64__
inline bool HasWideVectors() { return __builtin_cpu_supports("avx2"); }

template <typename Body>
__attribute__((target("avx2"), flatten)) void WithWideVectors(Body body) {
  body();
}
#else
inline bool HasWideVectors() { return false; }

template <typename Body>
void WithWideVectors(Body body) {
  body();
}
#endif

template <typename To, typename From>
To BitCast(From from) {
  To to;
  std::memcpy(&to, &from, sizeof(to));
  return to;
}

template <typename Range>
Dims ToDims(const Range& range) {
  return Dims(range.begin(), range.end());
}

inline int64_t Count(const Dims& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies<>());
}

inline Dims Joined(std::initializer_list<Dims> parts) {
  Dims all;
  for (const Dims& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

inline Dims Picked(const Dims& values, const Dims& axes) {
  Dims picked;
  for (int64_t axis : axes) picked.push_back(values[axis]);
  return picked;
}

inline bool Contains(const Dims& axes, int64_t axis) {
  return std::find(axes.begin(), axes.end(), axis) != axes.end();
}

// The axes below `rank` that are not among `axes`, in increasing order.
inline Dims OtherAxes(int64_t rank, const Dims& axes) {
  Dims others;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (!Contains(axes, axis)) others.push_back(axis);
  }
  return others;
}

// `axes` as they lie in memory, outermost first. The stock evaluator walks arrays in this order.
inline Dims InMemoryOrder(const Shape& shape, const Dims& axes) {
  Dims ordered;
  for (int64_t axis : shape.layout().minor_to_major()) {
    if (Contains(axes, axis)) ordered.insert(ordered.begin(), axis);
  }
  return ordered;
}

inline PrimitiveType TypeOf(const Literal& array) { return array.shape().element_type(); }
inline Dims SizesOf(const Shape& shape) { return ToDims(shape.dimensions()); }
inline int64_t WidthOf(PrimitiveType type) { return primitive_util::ByteWidth(type); }

// Whether kernels can take arrays of this shape: static, not empty, not tiled, in whole bytes.
inline bool IsPlain(const Shape& shape) {
  if (!shape.IsArray() || !shape.is_static() || !shape.has_layout()) return false;
  PrimitiveType type = shape.element_type();
  return (type == PRED || primitive_util::BitWidth(type) >= 8) && shape.layout().tiles().empty() &&
         ShapeUtil::ElementsIn(shape) > 0;
}

inline Literal NewArray(PrimitiveType type, const Dims& sizes) {
  return Literal(ShapeUtil::MakeShape(type, sizes));
}

inline Literal Zeros(PrimitiveType type, const Dims& sizes) {
  Literal zeros = NewArray(type, sizes);
  std::memset(zeros.untyped_data(), 0, zeros.size_bytes());
  return zeros;
}

inline char* BytesOf(const Literal& array) {
  return static_cast<char*>(const_cast<void*>(array.untyped_data()));
}

// Part of an array, which it does not own. Strides count elements, and may be zero or negative.
struct View {
  char* data;
  int64_t width;  // of an element, in bytes
  Dims sizes;
  Dims strides;

  // A row-major view of a buffer.
  View(char* data, int64_t width, const Dims& sizes)
      : data(data), width(width), sizes(sizes), strides(sizes.size()) {
    int64_t stride = 1;
    for (int64_t axis = rank() - 1; axis >= 0; stride *= sizes[axis--]) strides[axis] = stride;
  }

  View(const Literal& array)
      : View(BytesOf(array), WidthOf(TypeOf(array)), SizesOf(array.shape())) {
    int64_t stride = 1;
    for (int64_t axis : array.shape().layout().minor_to_major()) {
      strides[axis] = stride;
      stride *= sizes[axis];
    }
  }

  int64_t rank() const { return sizes.size(); }

  // Only these axes, in this order. Any other axis stays at index 0.
  View Axes(const Dims& axes) const {
    View view = *this;
    view.sizes = Picked(sizes, axes);
    view.strides = Picked(strides, axes);
    return view;
  }

  // Keeps `count` elements of an axis, `step` apart.
  void Slice(int64_t axis, int64_t start, int64_t count, int64_t step = 1) {
    data += start * strides[axis] * width;
    sizes[axis] = count;
    strides[axis] *= step;
  }

  bool IsRowMajor() const {
    int64_t stride = 1;
    for (int64_t axis = rank() - 1; axis >= 0; stride *= sizes[axis--]) {
      if (sizes[axis] > 1 && strides[axis] != stride) return false;
    }
    return true;
  }

  // How far each element is from `data`, in elements and in row-major order.
  Dims Offsets() const {
    Dims offsets(Count(sizes));
    int64_t filled = 1;
    for (int64_t axis = rank() - 1; axis >= 0; filled *= sizes[axis--]) {
      for (int64_t i = 1; i < sizes[axis]; ++i) {
        for (int64_t j = 0; j < filled; ++j)
          offsets[i * filled + j] = offsets[j] + i * strides[axis];
      }
    }
    return offsets;
  }
};

// A copy between two views of the same sizes. It is planned once, and can run at many addresses.
class StridedCopy {
 public:
  StridedCopy(const View& to, const View& from) : width_(to.width) {
    for (int64_t i = 0; i < to.rank(); ++i) {
      if (to.sizes[i] == 1) continue;
      Axis axis{to.sizes[i], to.strides[i], from.strides[i]};
      auto outer = [&](const Axis& other) { return other.to < axis.to; };
      axes_.insert(std::find_if(axes_.begin(), axes_.end(), outer), axis);
    }
    for (int i = static_cast<int>(axes_.size()) - 1; i > 0; --i) {
      Axis &outer = axes_[i - 1], inner = axes_[i];
      if (outer.to == inner.to * inner.size && outer.from == inner.from * inner.size) {
        outer = {outer.size * inner.size, inner.to, inner.from};
        axes_.erase(axes_.begin() + i);
      }
    }
    while (axes_.size() < 2) axes_.insert(axes_.begin(), Axis{1, 0, 0});
    // In a transpose, the two innermost loops run along the rows of the source and of the target.
    for (size_t i = 0; i + 2 < axes_.size(); ++i) {
      if (axes_[i].from == 1 && axes_.back().from > 1) std::swap(axes_[i], axes_[axes_.size() - 2]);
    }
  }

  void Run(char* to, const char* from, size_t depth = 0) const {
    if (depth + 2 < axes_.size()) {
      const Axis& axis = axes_[depth];
      for (int64_t i = 0; i < axis.size; ++i) {
        Run(to + i * axis.to * width_, from + i * axis.from * width_, depth + 1);
      }
      return;
    }
    switch (width_) {
      case 1: return CopyPlane<uint8_t>(to, from);
      case 2: return CopyPlane<uint16_t>(to, from);
      case 4: return CopyPlane<uint32_t>(to, from);
      case 8: return CopyPlane<uint64_t>(to, from);
      default: return CopyPlane<std::array<uint64_t, 2>>(to, from);
    }
  }

 private:
  struct Axis {
    int64_t size, to, from;
  };

  template <typename T>
  void CopyPlane(char* to_bytes, const char* from_bytes) const {
    const Axis rows = axes_[axes_.size() - 2], columns = axes_.back();
    const bool contiguous = columns.to == 1 && (columns.from == 0 || columns.from == 1);
    // Narrow strips keep the source of a transpose in the cache.
    const int64_t strip = contiguous ? columns.size : 16;
    for (int64_t first = 0; first < columns.size; first += strip) {
      const int64_t count = std::min(strip, columns.size - first);
      for (int64_t row = 0; row < rows.size; ++row) {
        T* to = reinterpret_cast<T*>(to_bytes) + row * rows.to + first * columns.to;
        auto* from =
            reinterpret_cast<const T*>(from_bytes) + row * rows.from + first * columns.from;
        if (!contiguous) {
          for (int64_t i = 0; i < count; ++i) to[i * columns.to] = from[i * columns.from];
        } else if (columns.from == 0) {
          std::fill_n(to, count, T(*from));
        } else {
          std::memcpy(to, from, count * sizeof(T));
        }
      }
    }
  }

  int64_t width_;
  std::vector<Axis> axes_;  // outermost first, and at least two
};

inline void Copy(const View& to, const View& from) {
  StridedCopy(to, from).Run(to.data, from.data);
}

// Sets every element of `to` to a scalar.
inline void Fill(const View& to, const Literal& scalar) {
  View from(BytesOf(scalar), to.width, to.sizes);
  from.strides.assign(to.rank(), 0);
  Copy(to, from);
}

// A new array of this shape and layout, with the elements of a view.
inline Literal Materialized(const Shape& shape, const View& from) {
  Literal array(shape);
  Copy(array, from);
  return array;
}

inline bool HasLayoutOf(const Shape& shape, const Literal& array) {
  return array.shape().layout().minor_to_major() == shape.layout().minor_to_major();
}

// The elements of a view in row-major order. They are copied only if they do not lie that way.
class Packed {
 public:
  explicit Packed(const View& view) : data_(view.data) {
    if (view.IsRowMajor()) return;
    copy_.reset(data_ = new char[Count(view.sizes) * view.width]);
    Copy(View(data_, view.width, view.sizes), view);
  }

  template <typename T = char>
  T* data() const {
    return reinterpret_cast<T*>(data_);
  }

  // Carries changes over to the view that this was made from.
  void WriteBack(const View& view) const {
    if (copy_) Copy(view, View(data_, view.width, view.sizes));
  }

 private:
  char* data_;
  std::unique_ptr<char[]> copy_;
};

}  // namespace xla_golden
