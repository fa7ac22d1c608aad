#include "data/bins/decode.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <vector>

#include "runtime/threads.h"

namespace shardwood {
namespace {

constexpr std::size_t kPageCells = std::size_t{1} << 21;

/// Downloads the bins of a shard's rows from `begin` on, and decodes them into the page that
/// `offsets` and `entries` make up. Each method returns the row after the last that it has read.
struct Decoder {
  Cuts const& cuts;
  std::vector<Entry> of_bin;
  std::vector<std::uint64_t> offsets;
  std::vector<Entry> entries;

  template <typename Code>
  std::size_t Dense(Stream& stream, BinsView const& view, std::size_t begin, std::size_t n_rows) {
    auto const count = std::min(n_rows - begin, DivRoundUp(kPageCells, view.stride));
    std::vector<Code> codes(count * view.stride);
    stream.Download(codes.data(), static_cast<Code const*>(view.rows) + begin * view.stride,
                    codes.size() * sizeof(Code));
    auto const for_each_bin = [&](std::size_t row, auto const& visit) {
      for (std::size_t feature = 0; feature < cuts.Features(); ++feature) {
        auto const code = codes[row * view.stride + feature];
        if (code < cuts.Bins(feature)) visit(cuts.starts[feature] + code);
      }
    };
    auto const grain = DivRoundUp(std::size_t{1} << 15, view.stride);
    offsets.assign(count + 1, 0);
    ParallelFor(count, grain, [&](std::size_t row) {
      for_each_bin(row, [&](std::uint32_t) { ++offsets[row + 1]; });
    });
    std::inclusive_scan(offsets.begin(), offsets.end(), offsets.begin());
    entries.resize(offsets.back());
    ParallelFor(count, grain, [&](std::size_t row) {
      auto* out = entries.data() + offsets[row];
      for_each_bin(row, [&](std::uint32_t bin) { *out++ = of_bin[bin]; });
    });
    return begin + count;
  }

  std::size_t Sparse(Stream& stream, BinsView const& view, std::size_t begin, std::size_t n_rows) {
    constexpr std::size_t kMostRows = 1 << 15;
    offsets.resize(std::min(n_rows - begin, kMostRows) + 1);
    stream.Download(offsets.data(), view.offsets + begin, offsets.size() * sizeof(offsets[0]));
    auto const first = offsets.front();
    // Drop the rows that would make the page too large, but keep at least one.
    offsets.erase(std::upper_bound(offsets.begin() + 2, offsets.end(), first + kPageCells),
                  offsets.end());
    for (auto& offset : offsets) offset -= first;
    std::vector<std::uint32_t> bins(offsets.back());
    stream.Download(bins.data(), view.entries + first, bins.size() * sizeof(bins[0]));
    entries.resize(bins.size());
    ParallelFor(bins.size(), 1 << 15, [&](std::size_t i) { entries[i] = of_bin[bins[i]]; });
    return begin + offsets.size() - 1;
  }

  std::size_t Read(Stream& stream, BinsView const& view, std::size_t begin, std::size_t n_rows) {
    if (view.format == BinFormat::kSparse) return Sparse(stream, view, begin, n_rows);
    return view.format == BinFormat::kBytes ? Dense<std::uint8_t>(stream, view, begin, n_rows)
                                            : Dense<std::uint16_t>(stream, view, begin, n_rows);
  }
};

}  // namespace

std::vector<Entry> EntryOfEachBin(Cuts const& cuts, std::vector<std::uint8_t> const& categorical,
                                  Recoding const& recoding) {
  std::vector<Entry> entries;
  entries.reserve(cuts.values.size());
  for (std::uint32_t column = 0; column < cuts.Features(); ++column) {
    auto lower_edge = -std::numeric_limits<float>::infinity();
    for (auto bin = cuts.starts[column]; bin < cuts.starts[column + 1]; ++bin) {
      entries.push_back(
          {column, categorical[column] != 0 ? recoding(column, cuts.values[bin]) : lower_edge});
      lower_edge = cuts.values[bin];
    }
  }
  return entries;
}

void Decode(BinnedMatrix const& bins, Recoding const& recoding,
            std::function<void(HostPage const&)> const& visit) {
  auto const& summary = bins.Summary();
  Decoder decoder{summary.cuts, EntryOfEachBin(summary.cuts, summary.categorical, recoding)};
  for (auto const& shard : bins.Rows()->Shards()) {
    auto& stream = bins.Rows()->Devices().At(shard.rank);
    for (std::size_t begin = 0, end = 0; begin < shard.Size(); begin = end) {
      {
        StreamScope const scope{stream};
        end = decoder.Read(stream, bins.On(shard), begin, shard.Size());
      }
      visit({shard.begin + begin, decoder.offsets, decoder.entries.data()});
    }
  }
}

}  // namespace shardwood
