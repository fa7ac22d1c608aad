// Launching kernels, one by one or as a `LaunchGraph`.
#include <set>
#include <tuple>
#include <utility>

#include "runtime/gpu.cuh"
#include "runtime/launch_graph.h"

namespace shardwood {
namespace {

/// Lets `kernel` have all the shared memory that a block can on this GPU, which must be current.
void AllowAllSharedMemory(void const* kernel, GpuProperties const& gpu) {
  // CUDA's calls take a lock for which the launches of all threads compete.
  thread_local std::set<std::tuple<void const*, int, int>> done;
  std::tuple const key{kernel, gpu.physical_ordinal, gpu.shared_bytes_per_block};
  if (done.contains(key)) return;
  cudaFuncAttributes attributes{};
  SHARDWOOD_CUDA_CHECK(cudaFuncGetAttributes(&attributes, kernel));
  auto const most = gpu.shared_bytes_per_block - static_cast<int>(attributes.sharedSizeBytes);
  if (attributes.maxDynamicSharedSizeBytes < most) {
    SHARDWOOD_CUDA_CHECK(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most));
  }
  done.insert(key);
}

/// The graph that this thread's launches go into.
struct Recording {
  static inline thread_local Recording* current = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t last = nullptr;

  Recording() {
    SHARDWOOD_CUDA_CHECK(cudaGraphCreate(&graph, 0));
    current = this;
  }
  Recording(Recording const&) = delete;
  Recording& operator=(Recording const&) = delete;
  ~Recording() {
    current = nullptr;
    cudaGraphDestroy(graph);
  }

  void Append(cudaKernelNodeParams const& launch, bool starts_early) {
    cudaGraphNode_t node = nullptr;
    SHARDWOOD_CUDA_CHECK(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &launch));
    auto* const before = std::exchange(last, node);
    if (before == nullptr) return;
    cudaGraphEdgeData edge{};
    if (starts_early) {
      edge.from_port = cudaGraphKernelNodePortProgrammatic;
      edge.type = cudaGraphDependencyTypeProgrammatic;
    }
#if CUDART_VERSION >= 13000
    SHARDWOOD_CUDA_CHECK(cudaGraphAddDependencies(graph, &before, &node, &edge, 1));
#else
    SHARDWOOD_CUDA_CHECK(cudaGraphAddDependencies_v2(graph, &before, &node, &edge, 1));
#endif
  }
};

}  // namespace

void LaunchUntyped(Stream const& gpu, void const* kernel, LaunchShape shape, void** arguments) {
  auto* const cuda_stream = CudaStreamOf(gpu);
  if (shape.blocks.x == 0 || shape.blocks.y == 0 || shape.blocks.z == 0) return;
  FaultPoint("launch");
  auto const properties = PropertiesOf(gpu);
  if (shape.shared_bytes > properties.shared_bytes_per_block) {
    Fail("A kernel needs ", shape.shared_bytes, " bytes of shared memory, more than ", gpu.Name(),
         " has.");
  }
  if (shape.shared_bytes > 32 << 10) AllowAllSharedMemory(kernel, properties);
  if (Recording::current != nullptr) {
    return Recording::current->Append({const_cast<void*>(kernel), shape.blocks, dim3(shape.threads),
                                       static_cast<unsigned>(shape.shared_bytes), arguments},
                                      properties.launches_early);
  }
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t const config{.gridDim = shape.blocks,
                                  .blockDim = dim3(shape.threads),
                                  .dynamicSmemBytes = static_cast<std::size_t>(shape.shared_bytes),
                                  .stream = cuda_stream,
                                  .attrs = &early,
                                  .numAttrs = properties.launches_early ? 1U : 0U};
  CheckCuda(cudaLaunchKernelExC(&config, kernel, arguments), "a launch");
}

LaunchGraph::LaunchGraph(Stream& gpu, std::function<void()> const& work) {
  gpu.CheckCurrent("a graph");
  Recording const recording;
  work();
  cudaGraphExec_t graph = nullptr;
  SHARDWOOD_CUDA_CHECK(cudaGraphInstantiate(&graph, recording.graph));
  auto const destroy = [&gpu](cudaGraphExec_t owned) {
    // If it is running, CUDA lets it finish first.
    ReleaseQuietly(gpu, [&] { cudaGraphExecDestroy(owned); });
  };
  graph_ = {graph, destroy};
}

void LaunchGraph::Queue(Stream& gpu) const {
  FaultPoint("launch");
  SHARDWOOD_CUDA_CHECK(
      cudaGraphLaunch(static_cast<cudaGraphExec_t>(graph_.get()), CudaStreamOf(gpu)));
}

}  // namespace shardwood
