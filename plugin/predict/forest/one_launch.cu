#include <algorithm>
#include <vector>

#include "data/input/table.h"
#include "objective/links.h"
#include "predict/forest/one_launch.h"
#include "predict/knob.h"
#include "runtime/for_each.h"

namespace shardwood::predict {
namespace {

/// A little less than every GPU gives a block without being asked.
constexpr std::uint32_t kSharedFloats = (46 << 10) / sizeof(float);
constexpr std::uint32_t kMaxThreads = 1024;
constexpr std::uint32_t kMaxBlockRows = 32;
/// A block takes fewer rows if it has no room for so many leaves of each.
constexpr std::uint32_t kMinPassTrees = 128;

/// A block's shared memory holds the values, the leaves and the margins of its rows, in that order.
struct BlockShape {
  std::uint32_t rows;
  /// The trees are taken in passes of so many.
  std::uint32_t pass_trees;
  /// Floats from one row to the next. They are odd, which puts the rows in different banks.
  std::uint32_t value_stride;
  std::uint32_t leaf_stride;
  std::uint32_t n_floats;
};

/// Spreads the rows evenly over `n_blocks`, or over more if they would not fit.
BlockShape ShapeOf(OneLaunch const& call, std::uint32_t n_blocks) {
  auto const& forest = call.trees.forest;
  auto const value_stride = forest.n_features | 1;
  auto const fixed = value_stride + forest.n_outputs;
  auto const rows =
      std::min({static_cast<std::uint32_t>(Knob("SW_ROWS", DivRoundUp(call.n_rows, n_blocks))),
                kMaxBlockRows, kSharedFloats / (fixed + kMinPassTrees + 1)});
  auto const pass_trees =
      std::min(call.trees.end - call.trees.begin, kSharedFloats / rows - fixed - 1);
  return {rows, pass_trees, value_stride, pass_trees | 1, rows * (fixed + (pass_trees | 1))};
}

/// One block's work. On the CPU a block has a single thread.
struct Block {
  OneLaunch const& call;
  BlockShape const& shape;
  std::uint32_t index;
  std::uint32_t thread;
  std::uint32_t n_threads;
  float* shared;

  [[nodiscard]] SHARDWOOD_HD std::uint32_t Rows() const {
    return std::min(shape.rows, call.n_rows - index * shape.rows);
  }
  [[nodiscard]] SHARDWOOD_HD float* Values(std::uint32_t row) const {
    return shared + row * shape.value_stride;
  }
  [[nodiscard]] SHARDWOOD_HD float* Leaves(std::uint32_t row) const {
    return Values(shape.rows) + row * shape.leaf_stride;
  }
  [[nodiscard]] SHARDWOOD_HD float* Margins() const { return Leaves(shape.rows); }

  SHARDWOOD_HD static void AwaitAllThreads() {
#ifdef __CUDA_ARCH__
    __syncthreads();
#endif
  }

  SHARDWOOD_HD void Load() const {
    auto const& forest = call.trees.forest;
    for (auto i = thread; i < Rows() * forest.n_features; i += n_threads) {
      auto const cell = index * shape.rows * forest.n_features + i;
      Values(i / forest.n_features)[i % forest.n_features] =
          call.has_doubles ? ToValue(static_cast<double const*>(call.cells)[cell], call.missing)
                           : ToValue(static_cast<float const*>(call.cells)[cell], call.missing);
    }
    for (auto i = thread; i < Rows() * forest.n_outputs; i += n_threads) {
      Margins()[i] = call.base_scores[i % forest.n_outputs];
    }
  }

  /// Finds the leaves of trees [first, last), `kWalks` at a time. Neighbouring threads take the
  /// same trees for different rows, so they often read the same nodes.
  template <int kWalks, Splits kSplits>
  SHARDWOOD_HD void Walk(std::uint32_t first, std::uint32_t last) const {
    for (auto i = thread; i < Rows() * DivRoundUp(last - first, kWalks); i += n_threads) {
      auto const row = i % Rows();
      auto const own = first + i / Rows() * kWalks;
      // The last group may be short of trees. It then starts early, and walks some a second time.
      auto const start = std::min(own + kWalks, last) - kWalks;
      auto const leaves =
          FindLeafValues<kWalks, kSplits>(call.trees.forest, start, DenseRow<>{Values(row)});
      for (int walk = 0; walk < kWalks; ++walk) {
        if (start + walk >= own) Leaves(row)[start + walk - first] = leaves[walk];
      }
    }
  }

  SHARDWOOD_HD void Sum(std::uint32_t first, std::uint32_t last) const {
    auto const n_outputs = call.trees.forest.n_outputs;
    for (auto i = thread; i < Rows() * n_outputs; i += n_threads) {
      auto const* const leaves = Leaves(i / n_outputs);
      float margin = Margins()[i];
      if (call.is_plain_sum) {
#pragma unroll 32
        for (std::uint32_t tree = 0; tree < last - first; ++tree) margin += leaves[tree];
      } else {
        margin = call.trees.SumLeaves(first, last, leaves, i % n_outputs, margin);
      }
      Margins()[i] = margin;
    }
  }

  /// The range must have at least `kWalks` trees, or none.
  template <int kWalks, Splits kSplits>
  SHARDWOOD_HD void Run() const {
    Load();
    AwaitAllThreads();
    for (auto first = call.trees.begin; first < call.trees.end; first += shape.pass_trees) {
      auto const last = std::min(first + shape.pass_trees, call.trees.end);
      Walk<kWalks, kSplits>(first, last);
      AwaitAllThreads();
      Sum(first, last);
      AwaitAllThreads();
    }
    auto const n_outputs = call.trees.forest.n_outputs;
    for (auto row = thread; row < Rows(); row += n_threads) {
      ApplyLink(call.link, Margins() + row * n_outputs, n_outputs,
                call.out + (index * shape.rows + row) * call.width);
    }
  }
};

/// Calls `work(walks, splits)` with two `std::integral_constant`s that suit the trees.
template <typename Work>
void Dispatch(LinkedView const& trees, Work const& work) {
  auto const with = [&](auto walks) {
    trees.numeric ? work(walks, SplitsConstant<Splits::kNumeric>{})
                  : work(walks, SplitsConstant<Splits::kAny>{});
  };
  auto const walks = Knob("SW_FEW_WALKS", 4);
  trees.end - trees.begin >= 4 && walks == 4   ? with(std::integral_constant<int, 4>{})
  : trees.end - trees.begin >= 4 && walks == 2 ? with(std::integral_constant<int, 2>{})
                                               : with(std::integral_constant<int, 1>{});
}

#if SHARDWOOD_CUDA
template <int kWalks, Splits kSplits>
__global__ void __launch_bounds__(kMaxThreads)
    OneLaunchKernel(OneLaunch const call, BlockShape const shape) {
  extern __shared__ float shared[];
  AwaitEarlierKernels();
  Block{call, shape, blockIdx.x, threadIdx.x, blockDim.x, shared}.Run<kWalks, kSplits>();
}

void RunOnGpu(Stream& stream, std::int64_t cuda_stream, OneLaunch const& call) {
  auto* const users = reinterpret_cast<cudaStream_t>(cuda_stream);
  auto const shape = ShapeOf(call, PropertiesOf(stream).multiprocessors);
  FaultPoint("launch");
  Dispatch(call.trees, [&](auto walks, auto splits) {
    auto const n_groups = shape.rows * DivRoundUp(shape.pass_trees, walks());
    cudaLaunchConfig_t const config{
        .gridDim = dim3(DivRoundUp(call.n_rows, shape.rows)),
        .blockDim = dim3(std::clamp<std::uint32_t>(RoundUp(n_groups, kWarpSize), 128,
                                                   Knob("SW_FEW_THREADS", kMaxThreads))),
        .dynamicSmemBytes = shape.n_floats * sizeof(float),
        .stream = users};
    auto* const kernel = OneLaunchKernel<decltype(walks)::value, decltype(splits)::value>;
    CheckCuda(cudaLaunchKernelEx(&config, kernel, call, shape), "a launch");
  });
  try {
    auto const wait = Knob("SW_WAIT", 0);
    if (wait == 1) {
      AwaitOrTimeOut(stream, [&] { return cudaStreamQuery(users) != cudaErrorNotReady; });
    } else if (wait == 2) {
      cudaStreamSynchronize(users);
    } else if (wait == 3) {
      static Event* const kept = new Event{users};
      cudaEventRecord(kept->Get(), users);
      kept->Await(stream);
    } else if (wait == 0) {
      // The event is made while the kernel is on its way, so that costs no time.
      Event{users}.Await(stream);
    }
  } catch (Error const&) {
    // After a timeout the kernel is still queued. The trees must not be freed before it has run.
    OrderStreams(users, CudaStreamOf(stream));
    throw;
  }
}
#endif

}  // namespace

bool SuitsOneLaunch(std::size_t n_rows, std::size_t n_trees, Forest const& forest) {
  std::size_t const kMaxRows = Knob("SW_FEW_MAX", 8192);
  std::size_t const kMaxWalks = kMaxRows * 512;
  return n_rows > 0 && n_rows <= kMaxRows && n_rows * n_trees <= kMaxWalks &&
         forest.n_features > 0 &&
         std::size_t{forest.n_features} + forest.n_outputs <= kSharedFloats / 2;
}

void RunOneLaunch(Stream& stream, [[maybe_unused]] std::int64_t cuda_stream,
                  OneLaunch const& call) {
#if SHARDWOOD_CUDA
  if (stream.IsGpu()) return RunOnGpu(stream, cuda_stream, call);
#endif
  stream.BeginCpuLaunch();
  auto const shape = ShapeOf(call, CpuThreads());
  Dispatch(call.trees, [&](auto walks, auto splits) {
    ParallelFor(DivRoundUp(call.n_rows, shape.rows), 1, [&](std::size_t index) {
      std::vector<float> shared(shape.n_floats);
      Block{call, shape, static_cast<std::uint32_t>(index), 0, 1, shared.data()}
          .Run<decltype(walks)::value, decltype(splits)::value>();
    });
  });
}

}  // namespace shardwood::predict
