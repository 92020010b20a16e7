// What the bindings share: loading a module, and passing arrays to and from Python.
// Every entry point returns a Reply, which the caller reads and then frees.

#pragma once

#include <memory>
#include <string>
#include <vector>

// An older one has no std::source_location, which is in the signatures that TensorFlow exports.
#if defined(_LIBCPP_VERSION) && _LIBCPP_VERSION < 160000
#error "this libc++ is older than version 16"
#endif

#include "xla/hlo/ir/hlo_module.h"
#include "xla/layout_util.h"
#include "xla/literal.h"
#include "xla/service/hlo_verifier.h"

namespace xla_golden {

using namespace xla;

struct Reply {
  std::string error;
  std::string bytes;
  std::vector<Literal> arrays;
  std::vector<double> numbers;
};

inline bool IsRowMajor(const Literal& array) {
  return LayoutUtil::IsMonotonicWithDim0Major(array.shape().layout());
}

inline Literal RowMajor(const Literal& array) {
  if (IsRowMajor(array)) return array.Clone();
  return array.Relayout(LayoutUtil::GetDefaultLayoutForShape(array.shape()));
}

// A literal over the caller's row-major buffer. The evaluator takes no BorrowingLiteral.
class Borrowed : public Literal {
 public:
  Borrowed(const Shape& shape, char* data) : Literal(shape, /*allocate_arrays=*/false) {
    mutable_root_piece().set_buffer(data);
  }
  ~Borrowed() override { mutable_root_piece().set_buffer(nullptr); }
};

struct Arguments {
  Arguments(const HloModule& module, char** buffers) {
    for (const HloInstruction* parameter : module.entry_computation()->parameter_instructions()) {
      Shape shape = LayoutUtil::GetWithDefaultLayout(parameter->shape());
      borrowed.push_back(std::make_unique<Borrowed>(shape, buffers[literals.size()]));
      literals.push_back(borrowed.back().get());
    }
  }

  std::vector<std::unique_ptr<Borrowed>> borrowed;
  std::vector<const Literal*> literals;
};

inline absl::Status SetResults(Literal result, Reply& reply) {
  if (result.shape().IsTuple()) {
    reply.arrays = result.DecomposeTuple();
  } else {
    reply.arrays.push_back(std::move(result));
  }
  for (Literal& array : reply.arrays) {
    if (!array.shape().IsArray()) return absl::UnimplementedError("a result is not an array");
    if (array.shape().is_dynamic()) array = array.ToStatic();
    if (!IsRowMajor(array)) array = RowMajor(array);
  }
  return absl::OkStatus();
}

using Module = std::unique_ptr<HloModule>;

inline absl::StatusOr<Module> Load(const char* bytes, int64_t size) {
  HloModuleProto proto;
  if (!proto.ParseFromArray(bytes, size)) return absl::InvalidArgumentError("not an HLO module");
  auto config = HloModule::CreateModuleConfigFromProto(proto, DebugOptions());
  if (!config.ok()) return config.status();
  return HloModule::CreateFromProto(proto, *config);
}

template <typename... Passes>
absl::Status RunPasses(HloModule* module, Passes&&... passes) {
  for (HloPassInterface* pass : {static_cast<HloPassInterface*>(&passes)...}) {
    absl::Status status = pass->Run(module, {}).status();
    if (!status.ok()) return status;
  }
  return absl::OkStatus();
}

inline HloVerifier Verifier() {
  return HloVerifier(/*layout_sensitive=*/false, /*allow_mixed_precision=*/true);
}

template <typename Action>
Reply* Answer(const char* bytes, int64_t size, Action action) {
  auto* reply = new Reply;
  absl::StatusOr<Module> module = Load(bytes, size);
  absl::Status status = module.ok() ? action(module->get(), *reply) : module.status();
  if (!status.ok()) reply->error = status.message().empty() ? "failed" : status.message();
  return reply;
}

#pragma GCC visibility push(default)
extern "C" {

const char* xg_error(void* reply) { return static_cast<Reply*>(reply)->error.c_str(); }

double xg_number(void* reply, int64_t i) { return static_cast<Reply*>(reply)->numbers[i]; }

const char* xg_bytes(void* reply, int64_t* size) {
  *size = static_cast<Reply*>(reply)->bytes.size();
  return static_cast<Reply*>(reply)->bytes.data();
}

// Fills `shape` with the element type, the rank and the dimensions; null after the last array.
const void* xg_array(void* reply, int64_t i, int64_t* shape) {
  auto& arrays = static_cast<Reply*>(reply)->arrays;
  if (i >= static_cast<int64_t>(arrays.size())) return nullptr;
  *shape++ = arrays[i].shape().element_type();
  *shape++ = arrays[i].shape().dimensions().size();
  for (int64_t size : arrays[i].shape().dimensions()) *shape++ = size;
  return arrays[i].size_bytes() ? arrays[i].untyped_data() : reply;
}

void xg_free(void* reply) { delete static_cast<Reply*>(reply); }

}  // extern "C"
#pragma GCC visibility pop

}  // namespace xla_golden
