// The rest of TensorFlow's XLA that Python lacks: HLO and StableHLO text, and compiling a module.
// Only `explain` and cases made from HLO files need it, so it is built apart from the evaluator.

#include "reply.h"
#include "tensorflow/core/public/version.h"

// In TensorFlow 2.19, XLA's client includes a header for GPUs that needs LLVM's, which the wheel
// lacks. Nothing here uses its one class, so an empty one takes its place.
#if TF_MAJOR_VERSION == 2 && TF_MINOR_VERSION == 19
#define XLA_STREAM_EXECUTOR_GPU_TMA_METADATA_H_
namespace stream_executor::gpu {
class TmaDescriptor {};
}  // namespace stream_executor::gpu
#endif

#include "xla/client/client_library.h"
#include "xla/client/local_client.h"
#include "xla/hlo/parser/hlo_parser.h"
#include "xla/service/platform_util.h"

// XLA's passes, wherever this version keeps them.
#include "call_inliner.h"
#include "hlo_dce.h"
#include "tuple_simplifier.h"

namespace xla {
// The wheel exports it and leaves out its header. It is weak, so a build without it still loads.
__attribute__((weak)) absl::StatusOr<std::string> ConvertHloToStablehlo(const HloModule& module,
                                                                        bool emit_bytecode);
// Its header needs all of MLIR's.
__attribute__((weak)) absl::Status ParseMlirModuleStringAndConvertToXlaComputation(
    absl::string_view text, XlaComputation& computation, bool use_tuple_args, bool return_tuple);
}  // namespace xla

namespace xla_golden {
namespace {

absl::Status Print(HloModule* module, Reply& reply) {
  reply.bytes = module->ToString(HloPrintOptions().set_print_large_constants(true));
  return absl::OkStatus();
}

absl::Status PrintStablehlo(HloModule* module, Reply& reply) {
  absl::StatusOr<std::string> (*convert)(const HloModule&, bool) = ConvertHloToStablehlo;
  if (!convert) return absl::UnimplementedError("this TensorFlow cannot convert it to StableHLO");
  absl::StatusOr<std::string> text = convert(*module, /*emit_bytecode=*/false);
  if (text.ok()) reply.bytes = *std::move(text);
  return text.status();
}

// Inlines calls and drops what is unused. It changes no arithmetic, and leaves loops alone.
absl::Status Flatten(HloModule* module, Reply& reply) {
  absl::Status status = RunPasses(module, Verifier(), CallInliner(), TupleSimplifier(), HloDCE());
  if (status.ok()) reply.bytes = module->ToProto().SerializeAsString();
  return status;
}

// The shape without an accelerator's tiles and memory spaces.
Shape OrderOfAxes(Shape shape) {
  ShapeUtil::ForEachMutableSubshape(&shape, [](Shape* part, const ShapeIndex&) {
    if (!part->IsArray()) return;
    *part->mutable_layout() = part->has_layout() ? Layout(part->layout().minor_to_major())
                                                 : LayoutUtil::GetDefaultLayoutForShape(*part);
  });
  return shape;
}

// Through the client that TensorFlow's own compiled functions use.
absl::Status CompileAndRun(HloModule* module, const char* name, char** buffers, Reply& reply) {
  auto platform = PlatformUtil::GetPlatform(name);
  if (!platform.ok()) return platform.status();
  auto client = ClientLibrary::GetOrCreateLocalClient(*platform);
  if (!client.ok()) return client.status();

  Arguments arguments(*module, buffers);
  const ComputationLayout entry = module->entry_computation_layout();
  std::vector<Literal> laid_out;
  laid_out.reserve(arguments.literals.size());
  std::vector<const Shape*> layouts;
  for (const Literal*& argument : arguments.literals) {
    const Layout wanted = OrderOfAxes(entry.parameter_shape(layouts.size())).layout();
    if (!LayoutUtil::IsMonotonicWithDim0Major(wanted)) {
      argument = &laid_out.emplace_back(argument->Relayout(wanted));
    }
    layouts.push_back(&argument->shape());
  }
  ExecutableBuildOptions options;
  options.set_device_ordinal(0);
  options.set_result_layout(OrderOfAxes(entry.result_shape()));
  options.set_run_backend_only(module->has_schedule());
  auto executables = (*client)->Compile(XlaComputation(module->ToProto()), layouts, options);
  if (!executables.ok()) return executables.status();
  reply.bytes = (*executables)[0]->executable()->module().ToProto().SerializeAsString();

  std::vector<ScopedShapedBuffer> on_device;
  for (const Literal* argument : arguments.literals) {
    auto buffer = (*client)->LiteralToShapedBuffer(*argument, 0);
    if (!buffer.ok()) return buffer.status();
    on_device.push_back(std::move(*buffer));
  }
  std::vector<const ShapedBuffer*> pointers;
  for (const ScopedShapedBuffer& buffer : on_device) pointers.push_back(&buffer);
  auto stream = (*client)->mutable_backend()->BorrowStream(0);
  if (!stream.ok()) return stream.status();
  DeviceAssignment one_device(1, 1);  // collectives ask for it
  one_device(0, 0) = 0;
  ExecutableRunOptions run;
  run.set_device_assignment(&one_device);
  run.set_device_ordinal(0);
  run.set_stream(stream->get());
  run.set_allocator((*client)->backend().memory_allocator());
  run.set_intra_op_thread_pool((*client)->backend().eigen_intra_op_thread_pool_device());
  // LocalExecutable::Run would drop the device's ordinal, which collectives need too.
  ServiceExecutableRunOptions service(run, (*client)->mutable_backend()->StreamBorrowerWithPriority());
  auto result = (*executables)[0]->executable()->ExecuteOnStream(&service, pointers);
  if (!result.ok()) return result.status();

  Shape sized = result->on_device_shape();
  if (sized.is_dynamic()) {
    TransferManager* transfers = (*client)->backend().transfer_manager();
    absl::Status read = transfers->ReadDynamicShapes(stream->get(), &*result, &sized);
    if (!read.ok()) return read;
  }
  // Each array's elements are packed at the start of its buffer, whatever its bounds.
  ShapedBuffer packed(sized, 0);
  for (auto& [index, buffer] : packed.buffers()) buffer = result->buffer(index);
  auto literal = (*client)->ShapedBufferToLiteral(packed);
  if (!literal.ok()) return literal.status();
  return SetResults(std::move(*literal), reply);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void* xg_parse(const char* text, int64_t size) {
  auto* reply = new Reply;
  auto module = ParseAndReturnUnverifiedModule(absl::string_view(text, size));
  absl::Status status = module.ok() ? RunPasses(module->get(), Verifier()) : module.status();
  if (status.ok()) {
    reply->bytes = (*module)->ToProto().SerializeAsString();
  } else {
    reply->error = status.ToString();
  }
  return reply;
}

void* xg_parse_mlir(const char* text, int64_t size) {
  auto* reply = new Reply;
  auto* convert = ParseMlirModuleStringAndConvertToXlaComputation;
  XlaComputation computation;
  absl::Status status = convert ? convert(absl::string_view(text, size), computation, false, false)
                                : absl::UnimplementedError("this TensorFlow cannot convert it to HLO");
  if (status.ok()) {
    reply->bytes = computation.proto().SerializeAsString();
  } else {
    reply->error = status.ToString();
  }
  return reply;
}

void* xg_print(const char* bytes, int64_t size) { return Answer(bytes, size, Print); }

void* xg_stablehlo(const char* bytes, int64_t size) { return Answer(bytes, size, PrintStablehlo); }

void* xg_flatten(const char* bytes, int64_t size) { return Answer(bytes, size, Flatten); }

void* xg_compile_and_run(const char* bytes, int64_t size, char** buffers, const char* platform) {
  return Answer(bytes, size, [&](HloModule* module, Reply& reply) {
    return CompileAndRun(module, platform, buffers, reply);
  });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace xla_golden
