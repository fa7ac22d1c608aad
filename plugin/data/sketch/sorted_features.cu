#include <algorithm>
#include <bit>
#include <numeric>

#include "data/sketch/sorted_features.h"
#include "runtime/algorithms.h"
#include "runtime/for_each.h"

namespace shardwood {
namespace {

constexpr std::uint32_t kAbsent = SortedFeatures::kAbsent;
constexpr std::size_t kSearchGrain = 256;

SHARDWOOD_HD std::uint64_t Key(std::uint64_t feature, std::uint32_t value) {
  return feature << 32 | value;
}

/// Writes the sort key of each cell, and beside it the weight of its row.
struct MakeKeys {
  RawView raw;
  float const* weights;
  std::uint32_t const* features;
  std::size_t n_features;
  std::uint64_t* keys;
  std::uint32_t* weight_bits;

  SHARDWOOD_HD void Put(std::size_t at, std::size_t row, std::size_t feature, float value) const {
    keys[at] = Key(feature, IsNan(value) ? kAbsent : OrderedBits(value));
    if (weights != nullptr) weight_bits[at] = std::bit_cast<std::uint32_t>(weights[row]);
  }

  /// An item is a sparse row, or else one dense cell, so that a warp writes neighbouring keys.
  SHARDWOOD_HD void operator()(std::size_t item) const {
    if (raw.offsets == nullptr) {
      auto const row = item / n_features;
      auto const i = item - row * n_features;
      Put(item, row, i, raw.At(row, features[i]));
      return;
    }
    for (auto i = raw.offsets[item]; i < raw.offsets[item + 1]; ++i) {
      Put(i, item, raw.entries[i].column, raw.entries[i].value);
    }
  }
};

/// Writes one item more than there are weights, so that the exclusive sum ends with the total.
struct ToUnits {
  WeightUnits units;
  std::span<std::uint32_t const> weight_bits;
  std::int64_t* out;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    out[i] = i < weight_bits.size() ? units(std::bit_cast<float>(weight_bits[i])) : 0;
  }
};

struct FindStarts {
  std::span<std::uint64_t const> keys;
  std::size_t* starts;

  SHARDWOOD_HD void operator()(std::size_t feature) const {
    starts[feature] = PartitionPoint(std::size_t{0}, keys.size(),
                                     [&](std::size_t i) { return keys[i] < Key(feature, 0); });
  }
};

/// One rank's `SortedFeatures::Part`, for a kernel.
struct SortedView {
  std::uint64_t const* keys;
  std::int64_t const* sums;
  std::size_t const* starts;
};

/// Lists one feature's smallest distinct values of positive weight, as far as its room in `out`
/// goes.
struct ListSmallest {
  SortedView sorted;
  std::size_t const* out_starts;
  std::uint32_t* out;  ///< Holds `kAbsent` at the start, which stays in unused room.

  /// Like `PartitionPoint`, but quicker the nearer the answer is to `begin`.
  template <typename Predicate>
  SHARDWOOD_HD static std::size_t Gallop(std::size_t begin, std::size_t end, Predicate before) {
    std::size_t step = 1;
    for (; step <= end - begin && before(begin + step - 1); step *= 2) begin += step;
    return PartitionPoint(begin, std::min(end, begin + step - 1), before);
  }

  SHARDWOOD_HD void operator()(std::size_t feature) const {
    auto at = sorted.starts[feature];
    auto const end = sorted.starts[feature + 1];
    for (auto slot = out_starts[feature]; slot < out_starts[feature + 1]; ++slot) {
      // Skip the keys of weight zero, list the next one, and then skip its repeats.
      at = Gallop(at, end, [&, from = at](std::size_t i) {
        return UnitsBetween(sorted.sums, from, i + 1) == 0;
      });
      if (at == end) return;
      auto const key = sorted.keys[at];
      out[slot] = static_cast<std::uint32_t>(key);
      at = Gallop(at, end, [&](std::size_t i) { return sorted.keys[i] == key; });
    }
  }
};

/// One rank's share of `WeightBelow`.
struct WeighBelow {
  SortedView sorted;
  SortedFeatures::Lookup const* lookups;
  std::int64_t* out;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    auto const feature = lookups[i].feature;
    auto const key = Key(feature, static_cast<std::uint32_t>(lookups[i].argument));
    auto const begin = sorted.starts[feature];
    auto const end = PartitionPoint(begin, sorted.starts[feature + 1],
                                    [&](std::size_t at) { return sorted.keys[at] < key; });
    out[i] = UnitsBetween(sorted.sums, begin, end);
  }
};

/// `ValueAt`, when one device has all values.
struct PickValue {
  SortedView sorted;
  SortedFeatures::Lookup const* lookups;
  std::uint32_t* out;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    auto const lookup = lookups[i];
    auto const begin = sorted.starts[lookup.feature];
    auto const at = PartitionPoint(begin, sorted.starts[lookup.feature + 1], [&](std::size_t last) {
      return UnitsBetween(sorted.sums, begin, last + 1) <= lookup.argument;
    });
    out[i] = static_cast<std::uint32_t>(sorted.keys[at]);
  }
};

}  // namespace

SortedFeatures::SortedFeatures(RawMatrix const& raw, Column<float> const& weights,
                               WeightUnits units, std::vector<std::uint32_t> const& features)
    : group_{raw.Rows()->Devices()}, parts_(group_.Size()) {
  group_.Run([&](int rank, Stream& stream) {
    auto& part = parts_[rank];
    auto const view = raw.On(rank);
    auto const size = raw.Sparse() ? raw.Sparse().SizeOn(rank) : view.n_rows * features.size();
    part.keys = {stream, size};
    Buffer<std::uint32_t> const weight_bits{stream, weights ? size : 0};
    Buffer<std::uint32_t> const columns{stream, features};
    ForEach(stream, raw.Sparse() ? view.n_rows : size,
            MakeKeys{view, weights.On(rank), columns.Data(), features.size(), part.keys.Data(),
                     weight_bits.Data()},
            4096);
    SortPairs(stream, part.keys.Span(), weight_bits.Span(),
              32 + static_cast<int>(std::bit_width(features.size() - 1)));
    if (weights) {
      part.sums = {stream, size + 1};
      ForEach(stream, size + 1, ToUnits{units, weight_bits.Span(), part.sums.Data()});
      ExclusiveSum(stream, part.sums.Span());
    }
    part.starts = {stream, features.size() + 1};
    ForEach(stream, part.starts.Size(), FindStarts{part.keys.Span(), part.starts.Data()},
            kSearchGrain);
  });
}

std::vector<std::vector<std::uint32_t>> SortedFeatures::Smallest(
    Communicator& comm, std::vector<std::size_t> const& limits) const {
  std::vector<std::size_t> starts(limits.size() + 1);
  std::inclusive_scan(limits.begin(), limits.end(), starts.begin() + 1);
  std::vector<std::vector<std::uint32_t>> lists(group_.Size());
  group_.Run([&](int rank, Stream& stream) {
    auto const& part = parts_[rank];
    Buffer<std::size_t> const out_starts{stream, starts};
    Buffer<std::uint32_t> const out{stream, starts.back()};
    stream.Fill(out.Data(), 0xFF, out.Span().size_bytes());
    ForEach(stream, limits.size(),
            ListSmallest{{part.keys.Data(), part.sums.Data(), part.starts.Data()},
                         out_starts.Data(),
                         out.Data()},
            16);
    lists[rank] = out.ToHost();
  });

  // Each rank of each worker has a list of the same size. The answer is among their values.
  if (comm.IsDistributed()) {
    std::vector<std::uint32_t> own;
    for (auto const& list : lists) own.insert(own.end(), list.begin(), list.end());
    lists.clear();
    for (auto const& theirs : comm.AllGather(std::move(own))) {
      for (std::size_t at = 0; at < theirs.size(); at += starts.back()) {
        lists.emplace_back(&theirs[at], &theirs[at] + starts.back());
      }
    }
  }
  if (starts.back() == 0) lists.clear();

  std::vector<std::vector<std::uint32_t>> result(limits.size());
  ParallelFor(limits.size(), 64, [&](std::size_t feature) {
    auto& values = result[feature];
    for (auto const& list : lists) {
      auto const middle = values.insert(values.end(), list.data() + starts[feature],
                                        list.data() + starts[feature + 1]);
      std::inplace_merge(values.begin(), middle, values.end());
    }
    values.erase(std::unique(values.begin(), values.end()), values.end());
    std::erase(values, kAbsent);
    values.resize(std::min(values.size(), limits[feature]));
  });
  return result;
}

std::vector<std::int64_t> SortedFeatures::WeightBelow(Communicator& comm,
                                                      std::vector<Lookup> const& lookups) const {
  return group_.Reduce(
      comm, Op::kSum, lookups.size(), [&](int rank, Stream& stream, std::int64_t* out) {
        auto const& part = parts_[rank];
        Buffer<Lookup> const asked{stream, lookups};
        ForEach(
            stream, lookups.size(),
            WeighBelow{{part.keys.Data(), part.sums.Data(), part.starts.Data()}, asked.Data(), out},
            kSearchGrain);
      });
}

std::vector<std::uint32_t> SortedFeatures::ValueAt(Communicator& comm,
                                                   std::vector<Lookup> const& lookups) const {
  std::vector<std::uint32_t> values(lookups.size());
  if (group_.IsAlone(comm)) {
    group_.Run([&](int rank, Stream& stream) {
      auto const& part = parts_[rank];
      Buffer<Lookup> const asked{stream, lookups};
      Buffer<std::uint32_t> const out{stream, lookups.size()};
      ForEach(
          stream, lookups.size(),
          PickValue{
              {part.keys.Data(), part.sums.Data(), part.starts.Data()}, asked.Data(), out.Data()},
          kSearchGrain);
      out.Download(values);
    });
    return values;
  }
  // No device has all values, so this is a binary search over the 2^32 possible ones. From the
  // highest bit down, a bit is set if the weight below the result is then still within the
  // argument.
  auto trials = lookups;
  for (std::uint32_t bit = 1U << 31; bit != 0; bit /= 2) {
    for (std::size_t i = 0; i < lookups.size(); ++i) trials[i].argument = values[i] | bit;
    auto const below = WeightBelow(comm, trials);
    for (std::size_t i = 0; i < lookups.size(); ++i) {
      if (below[i] <= lookups[i].argument) values[i] |= bit;
    }
  }
  return values;
}

}  // namespace shardwood
