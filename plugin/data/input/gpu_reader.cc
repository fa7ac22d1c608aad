#include "data/input/gpu_reader.h"

#include "data/input/table.h"
#include "runtime/execution_context.h"

namespace shardwood {

void WithGpuReader(int ordinal, std::function<void(Stream&)> const& work) {
  auto const context = ExecutionContext::Acquire();
  auto& reader = context->On(Device::Gpu(ordinal));
  StreamScope const scope{reader};
#if SHARDWOOD_CUDA
  gpu::WaitForStream(reader, 0);  // The legacy default stream waits for each thread's own.
#endif
  work(reader);
}

}  // namespace shardwood
