#include "predict/forest/padded_cpu.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "runtime/threads.h"

namespace shardwood::predict::cpu {
namespace {

/// The bins of one used feature in a tile.
struct alignas(64) FeatureBins {
  std::array<std::uint16_t, kTileRows> low;
  std::array<std::uint16_t, kTileRows> high;
};

/// The walks of this many rows are interleaved, which hides the latency of each step.
constexpr std::size_t kWalks = 8;

using Vector16 [[gnu::vector_size(16)]] = std::int16_t;
using Vector32 [[gnu::vector_size(32)]] = std::int16_t;
using Vector64 [[gnu::vector_size(64)]] = std::int16_t;

/// A number for each row of a tile.
template <typename Vector>
struct TileVectors {
  static constexpr std::size_t kCount = kTileRows * sizeof(std::int16_t) / sizeof(Vector);
  Vector parts[kCount];
};

/// How many of a row's margins one tree adds to.
template <bool kVectors>
std::size_t RowWidth(PaddedView const& trees) {
  return kVectors ? trees.n_outputs : 1;
}

/// Finds which of the descendants `kLevels` below `kNode` each row would reach from there. They are
/// numbered 0, -1, -2, ... from the left, because a vector comparison gives -1 for true.
template <std::uint32_t kNode, int kLevels, typename Vector>
[[gnu::always_inline]] inline void Descend(std::uint32_t const* tree, FeatureBins const* tile,
                                           TileVectors<Vector>* out) {
  TileVectors<Vector> right;
  if constexpr (kLevels > 1) {
    Descend<2 * kNode, kLevels - 1>(tree, tile, out);
    Descend<2 * kNode + 1, kLevels - 1>(tree, tile, &right);
  }
  // Reading the two fields of the split apart lets one instruction load and spread the position.
  std::array<std::uint16_t, 2> fields;
  static_assert(std::endian::native == std::endian::little);
  std::memcpy(&fields[0], reinterpret_cast<std::byte const*>(tree + kNode), sizeof(fields[0]));
  std::memcpy(&fields[1], reinterpret_cast<std::byte const*>(tree + kNode) + 2, sizeof(fields[1]));
  auto const* const bins = reinterpret_cast<std::byte const*>(tile) + fields[0];
  for (std::size_t part = 0; part < right.kCount; ++part) {
    Vector values;
    std::memcpy(&values, bins + part * sizeof(Vector), sizeof(Vector));
    auto const position = static_cast<std::int16_t>(fields[1]);
    if constexpr (kLevels > 1) {
      constexpr std::int16_t kLeftOnes = 1 << (kLevels - 1);
      out->parts[part] = values > position ? right.parts[part] - kLeftOnes : out->parts[part];
    } else {
      out->parts[part] = values > position;
    }
  }
}

/// Takes `kWalks` neighbouring rows down `n_levels` more from `nodes`, and adds their leaves.
template <bool kSets, bool kVectors>
[[gnu::always_inline]] inline void FinishWalks(PaddedView const& trees, std::uint32_t const* tree,
                                               std::uint32_t n_levels, std::uint16_t const* bins,
                                               std::uint16_t const* nodes, float* margins) {
  std::size_t at[kWalks];
  for (std::size_t i = 0; i < kWalks; ++i) at[i] = nodes[i];
  for (; n_levels > 0; --n_levels) {
    for (std::size_t i = 0; i < kWalks; ++i) {
      at[i] = trees.Child<kSets>(tree, at[i], bins + i);
      // This keeps each index in a scalar register, which stops the compiler from vectorising the
      // loop. Moving the indices in and out of vector registers would take twice as long.
      asm("" : "+r"(at[i]));
    }
  }
  for (std::size_t i = 0; i < kWalks; ++i) {
    trees.AddLeaf<kVectors>(tree[at[i]], margins + i * RowWidth<kVectors>(trees));
  }
}

/// Adds a bundle of trees to the margins of a whole tile. The first `kLevels` are not walked, or
/// all levels if the trees have fewer. Vectors cannot look up sets, so with those all are walked.
template <typename Vector, int kLevels, bool kSets, bool kVectors>
[[gnu::always_inline]] inline void AddToTile(PaddedView const trees, std::uint32_t const* bundle,
                                             FeatureBins const* tile, float* __restrict margins) {
  constexpr int kSkipped = kSets ? 0 : kLevels;
  if constexpr (kSkipped > 1) {
    if (trees.depth < kLevels) {
      return AddToTile<Vector, kLevels - 1, kSets, kVectors>(trees, bundle, tile, margins);
    }
  }
  auto const tree_words = trees.TreeWords();
  std::array<std::uint16_t, kTileRows> nodes[kBundleTrees];
  for (std::size_t index = 0; index < kBundleTrees; ++index) {
    if constexpr (kSets) {
      nodes[index].fill(1);
    } else {
      TileVectors<Vector> reached;
      Descend<1, kLevels>(bundle + index * tree_words, tile, &reached);
      for (auto& part : reached.parts) part = (1 << kLevels) - part;
      std::memcpy(&nodes[index], &reached, sizeof(reached));
    }
  }
  for (std::size_t index = 0; index < kBundleTrees; ++index) {
    for (std::size_t row = 0; row < kTileRows; row += kWalks) {
      FinishWalks<kSets, kVectors>(trees, bundle + index * tree_words, trees.depth - kSkipped,
                                   &tile->low[row], &nodes[index][row],
                                   margins + row * RowWidth<kVectors>(trees));
    }
  }
}

using TileLoop = void(PaddedView const& trees, std::uint32_t const* bundle, FeatureBins const* tile,
                      float* margins);

// Each level has twice the splits of the one before, so wider vectors pay for more levels.
template <bool kSets, bool kVectors>
void AddWith16(PaddedView const& trees, std::uint32_t const* bundle, FeatureBins const* tile,
               float* margins) {
  AddToTile<Vector16, 4, kSets, kVectors>(trees, bundle, tile, margins);
}

#ifdef __x86_64__
template <bool kSets, bool kVectors>
[[gnu::target("avx2,bmi2")]] void AddWith32(PaddedView const& trees, std::uint32_t const* bundle,
                                            FeatureBins const* tile, float* margins) {
  AddToTile<Vector32, 5, kSets, kVectors>(trees, bundle, tile, margins);
}

template <bool kSets, bool kVectors>
[[gnu::target("avx512bw,bmi2")]] void AddWith64(PaddedView const& trees,
                                                std::uint32_t const* bundle,
                                                FeatureBins const* tile, float* margins) {
  AddToTile<Vector64, 6, kSets, kVectors>(trees, bundle, tile, margins);
}
#endif

template <bool kSets, bool kVectors>
TileLoop* LoopFor([[maybe_unused]] int vector_bytes) {
#ifdef __x86_64__
  if (vector_bytes >= 64) return AddWith64<kSets, kVectors>;
  if (vector_bytes >= 32) return AddWith32<kSets, kVectors>;
#endif
  return AddWith16<kSets, kVectors>;
}

/// Returns the tiles of rows [begin, end). Rows beyond the end have valid bins of no meaning.
/// They last until the thread's next call. Aligned memory that is freed each time fragments the
/// heap.
FeatureBins const* FindTiles(PaddedView const trees, RawView const rows, std::size_t begin,
                             std::size_t end) {
  thread_local std::vector<FeatureBins> storage;
  storage.resize(DivRoundUp(end - begin, kTileRows) * trees.n_used);
  auto* const tiles = storage.data();
  for (std::uint32_t index = 0; index < trees.n_used; ++index) {
    auto const used = trees.features[index];
    for (std::size_t first = 0; first < end - begin; first += kTileRows) {
      auto const n_rows = std::min<std::size_t>(kTileRows, end - begin - first);
      float values[kTileRows] = {};
      for (std::size_t i = 0; i < n_rows; ++i) values[i] = rows.At(begin + first + i, used.feature);
      std::uint32_t words[kTileRows] = {};
      // Searching for a whole tile's bins would be most of the time for a single row.
      n_rows <= kWalks ? trees.FindBins<kWalks>(used, values, words)
                       : trees.FindBins<kTileRows>(used, values, words);
      auto& bins = tiles[first / kTileRows * trees.n_used + index];
      for (std::size_t i = 0; i < kTileRows; ++i) {
        bins.low[i] = static_cast<std::uint16_t>(words[i]);
        bins.high[i] = static_cast<std::uint16_t>(words[i] >> 16);
      }
    }
  }
  return tiles;
}

/// Adds the bundles [first, last), which have the same outputs, to a block's `margins` for those.
template <bool kSets, bool kVectors>
void AddToBlock(PaddedView const trees, std::uint32_t first, std::uint32_t last,
                FeatureBins const* tiles, std::size_t n_rows, int vector_bytes, float* margins) {
  // A tile takes the same time however few rows it has. With these, walking is quicker.
  constexpr std::size_t kFewRows = 10;
  auto* const add_to_tile = LoopFor<kSets, kVectors>(vector_bytes);
  auto const width = RowWidth<kVectors>(trees);
  for (auto bundle = first; bundle < last; ++bundle) {
    auto const* const words = trees.words + std::size_t{bundle} * trees.BundleWords();
    for (std::size_t row = 0; row < n_rows; row += kTileRows) {
      auto const* const tile = tiles + row / kTileRows * trees.n_used;
      if (n_rows - row > kFewRows) {
        add_to_tile(trees, words, tile, margins + row * width);
        continue;
      }
      for (auto i = row; i < n_rows; ++i) {
        for (auto const leaf : trees.FindLeaves<kSets>(words, &tile->low[i - row])) {
          trees.AddLeaf<kVectors>(leaf, margins + i * width);
        }
      }
    }
  }
}

template <bool kSets, bool kVectors>
void AddToRows(PaddedView const& trees, RawView const& rows, float* margins, int vector_bytes) {
  // So many rows pass through one bundle before the next, and share the cost of fetching it.
  constexpr std::size_t kBlockRows = 32 * kTileRows;
  auto const width = RowWidth<kVectors>(trees);
  ParallelRanges(rows.n_rows, kBlockRows, [&](std::size_t begin, std::size_t end) {
    auto const* const tiles = FindTiles(trees, rows, begin, end);
    std::vector<float> sums(RoundUp(end - begin, kTileRows) * width);
    // The bundles are sorted by their output.
    for (std::uint32_t first = 0, last = 0; first < trees.n_bundles; first = last) {
      auto const output = trees.bundle_outputs[first];
      while (last < trees.n_bundles && trees.bundle_outputs[last] == output) ++last;
      auto const margin = [&](std::size_t i) -> float& {
        return margins[begin * trees.n_outputs + (kVectors ? i : i * trees.n_outputs + output)];
      };
      for (std::size_t i = 0; i < (end - begin) * width; ++i) sums[i] = margin(i);
      AddToBlock<kSets, kVectors>(trees, first, last, tiles, end - begin, vector_bytes,
                                  sums.data());
      for (std::size_t i = 0; i < (end - begin) * width; ++i) margin(i) = sums[i];
    }
  });
}

}  // namespace

int WidestVectors() {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("bmi2")) return 16;
  if (__builtin_cpu_supports("avx512bw")) return 64;
  if (__builtin_cpu_supports("avx2")) return 32;
#endif
  return 16;
}

void AddPadded(PaddedView const& trees, RawView const& rows, float* margins, int vector_bytes) {
  trees.Dispatch([&](auto sets, auto vectors) {
    AddToRows<decltype(sets)::value, decltype(vectors)::value>(trees, rows, margins, vector_bytes);
  });
}

}  // namespace shardwood::predict::cpu
