// Names the phases of the work for profilers such as Nsight Systems, in the domain "shardwood".
#pragma once

namespace shardwood {

/// An NVTX range from here to the end of the scope, on this thread. Without a profiler it costs a
/// few nanoseconds, and in a build without CUDA it does nothing.
class NvtxRange {
 public:
  explicit NvtxRange(char const* name);
  NvtxRange(NvtxRange const&) = delete;
  NvtxRange& operator=(NvtxRange const&) = delete;
  ~NvtxRange();  // NOLINT(performance-trivially-destructible): only without CUDA.
};

}  // namespace shardwood
