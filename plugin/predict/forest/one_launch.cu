#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <span>
#include <type_traits>
#include <vector>

#include "data/input/cell.h"
#include "objective/links.h"
#include "predict/forest/one_launch.h"
#include "runtime/for_each.h"

namespace shardwood::predict {
namespace {

/// A little less than every GPU gives a block without being asked.
constexpr std::uint32_t kSharedFloats = (46 << 10) / sizeof(float);
constexpr std::uint32_t kMaxBlockRows = 32;
/// A block takes fewer rows if it has no room for so many leaves of each.
constexpr std::uint32_t kMinPassTrees = 128;

/// A block's shared memory holds its rows' values and leaves, the trees' outputs, and the rows'
/// margins, in that order.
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
  auto const rows = std::min({DivRoundUp(call.n_rows, n_blocks), kMaxBlockRows,
                              (kSharedFloats - kMinPassTrees) / (fixed + kMinPassTrees)});
  auto const pass_trees =
      std::min(call.trees.end - call.trees.begin, (kSharedFloats - rows * fixed) / (rows + 1) - 1);
  auto const leaf_stride = pass_trees | 1;
  return {rows, pass_trees, value_stride, leaf_stride, rows * fixed + (rows + 1) * leaf_stride};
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
  [[nodiscard]] SHARDWOOD_HD float* Outputs() const { return Leaves(shape.rows); }
  [[nodiscard]] SHARDWOOD_HD float* Margins() const { return Leaves(shape.rows + 1); }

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

  /// Finds the leaves of trees [first, last). Neighbouring threads take the same trees for
  /// different rows, so they often read the same nodes. Scalar leaves are stored times their
  /// weights.
  template <int kWalks, Splits kSplits>
  SHARDWOOD_HD void Walk(std::uint32_t first, std::uint32_t last) const {
    auto const& forest = call.trees.forest;
    for (auto i = thread; forest.n_outputs > 1 && i < last - first; i += n_threads) {
      Outputs()[i] = std::bit_cast<float>(forest.trees[first + i].output);
    }
    for (auto i = thread; i < Rows() * DivRoundUp(last - first, kWalks); i += n_threads) {
      auto const row = i % Rows();
      auto const start = first + i / Rows() * kWalks;
      DenseRow<> const values{Values(row)};
      std::array<float, kWalks> leaves;
      if constexpr (kWalks == 1) {
        leaves = {FindLeaf(forest, start, values).value};
      } else {
        leaves = call.compact.FindLeafValues<kWalks, kSplits>(forest, start, last, values);
      }
      for (int walk = 0; walk < kWalks; ++walk) {
        if (auto const tree = start + walk; tree < last) {
          Leaves(row)[tree - first] =
              call.has_vector_leaves ? leaves[walk] : call.trees.Weight(tree) * leaves[walk];
        }
      }
    }
  }

  /// This is one long chain of additions, so the common cases have loops with little else in them.
  SHARDWOOD_HD void Sum(std::uint32_t first, std::uint32_t last) const {
    auto const n_outputs = call.trees.forest.n_outputs;
    for (auto i = thread; i < Rows() * n_outputs; i += n_threads) {
      auto const* const leaves = Leaves(i / n_outputs);
      auto const output = i % n_outputs;
      float margin = Margins()[i];
      if (call.has_vector_leaves) {
        margin = call.trees.SumLeaves(first, last, leaves, output, margin);
      } else if (n_outputs == 1) {
#pragma unroll 32
        for (std::uint32_t tree = 0; tree < last - first; ++tree) margin += leaves[tree];
      } else {
#pragma unroll 16
        for (std::uint32_t tree = 0; tree < last - first; ++tree) {
          float const leaf = leaves[tree];
          // Adding -0 changes no margin.
          margin += std::bit_cast<std::uint32_t>(Outputs()[tree]) == output ? leaf : -0.0F;
        }
      }
      Margins()[i] = margin;
    }
  }

  /// A thread walks `kWalks` trees at a time in the compact format, or if that is 1, the linked
  /// one.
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
void Dispatch(OneLaunch const& call, Work const& work) {
  constexpr SplitsConstant<Splits::kAny> kAny;
  if (call.compact.nodes == nullptr) return work(std::integral_constant<int, 1>{}, kAny);
  constexpr std::integral_constant<int, 2> kWalks;
  call.trees.numeric ? work(kWalks, SplitsConstant<Splits::kNumeric>{}) : work(kWalks, kAny);
}

#if SHARDWOOD_CUDA
constexpr std::uint32_t kMinThreads = 128;
constexpr std::uint32_t kMaxThreads = 1024;

/// Each block sets its flag in `done`, which is pinned host memory, once its results are visible.
template <int kWalks, Splits kSplits>
__global__ void __launch_bounds__(kMaxThreads)
    OneLaunchKernel(OneLaunch const call, BlockShape const shape, std::uint32_t volatile* done) {
  extern __shared__ float shared[];
  AwaitEarlierKernels();
  Block{call, shape, blockIdx.x, threadIdx.x, blockDim.x, shared}.Run<kWalks, kSplits>();
  __syncthreads();
  if (threadIdx.x != 0) return;
  __threadfence_system();
  done[blockIdx.x] = 1;
}

/// Says whether all flags are set within the time that such a kernel takes on an idle GPU. They
/// tell of its end some microseconds before an event does.
bool AreSetSoon(std::span<std::uint32_t> flags) {
  auto const limit = std::chrono::steady_clock::now() + std::chrono::microseconds{200};
  for (auto& flag : flags) {
    while (std::atomic_ref{flag}.load(std::memory_order_acquire) == 0) {
      if (std::chrono::steady_clock::now() > limit) return false;
    }
  }
  return true;
}

void RunOnGpu(Stream& stream, std::int64_t cuda_stream, OneLaunch const& call) {
  auto* const users = reinterpret_cast<cudaStream_t>(cuda_stream);
  auto const shape = ShapeOf(call, PropertiesOf(stream).multiprocessors);
  auto const n_blocks = DivRoundUp(call.n_rows, shape.rows);
  auto const pinned = stream.AllocateStaging(n_blocks * sizeof(std::uint32_t));
  std::span const done{reinterpret_cast<std::uint32_t*>(pinned.get()), n_blocks};
  std::ranges::fill(done, 0);
  FaultPoint("launch");
  Dispatch(call, [&](auto walks, auto splits) {
    auto const n_groups = shape.rows * DivRoundUp(shape.pass_trees, walks());
    cudaLaunchConfig_t const config{
        .gridDim = dim3(n_blocks),
        .blockDim = dim3(std::clamp(RoundUp(n_groups, kWarpSize), kMinThreads, kMaxThreads)),
        .dynamicSmemBytes = shape.n_floats * sizeof(float),
        .stream = users};
    auto* const kernel = OneLaunchKernel<decltype(walks)::value, decltype(splits)::value>;
    CheckCuda(cudaLaunchKernelEx(&config, kernel, call, shape, done.data()), "a launch");
  });
  if (AreSetSoon(done)) return;
  try {
    Event{users}.Await(stream);  // This also notices a failure, and times out.
  } catch (Error const&) {
    // The kernel may still be queued. Its flags are leaked, so that nobody else gets them, and the
    // trees must not be freed before it has run.
    new StagingMemory{pinned};
    OrderStreams(users, CudaStreamOf(stream));
    throw;
  }
}
#endif

}  // namespace

bool SuitsOneLaunch(std::size_t n_rows, std::size_t n_trees, Forest const& forest) {
  // On an H100, the general way catches up at about twice these.
  constexpr std::size_t kMaxRows = 8192;
  constexpr std::size_t kMaxWalks = std::size_t{1} << 22;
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
  Dispatch(call, [&](auto walks, auto splits) {
    ParallelFor(DivRoundUp(call.n_rows, shape.rows), 1, [&](std::size_t index) {
      std::vector<float> shared(shape.n_floats);
      Block{call, shape, static_cast<std::uint32_t>(index), 0, 1, shared.data()}
          .Run<decltype(walks)::value, decltype(splits)::value>();
    });
  });
}

}  // namespace shardwood::predict
