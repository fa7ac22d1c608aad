#include <algorithm>

#include "metric/auc_pairs.h"
#include "runtime/algorithms.h"
#include "runtime/for_each.h"
#include "runtime/math.h"

namespace shardwood {
namespace {

/// The key of every row that is not negative. Only a NaN has it for its own.
constexpr std::uint32_t kNoKey = UINT32_MAX;

struct KeyOfNegative {
  float const* labels;
  float const* predictions;
  std::uint32_t* keys;

  SHARDWOOD_HD void operator()(std::size_t row) const {
    keys[row] = labels[row] == 0 ? OrderedBits(predictions[row]) : kNoKey;
  }
};

enum Count : std::uint8_t { kHalfPairs, kPositives, kOtherRows, kCounts };

/// An item is one row against one sorted run of the negatives' keys.
struct CountPairs {
  float const* labels;
  float const* predictions;
  std::uint32_t const* keys;
  std::uint32_t n_rows;
  std::uint32_t run;

  SHARDWOOD_HD Totals<kCounts> operator()(std::size_t item) const {
    auto const row = static_cast<std::uint32_t>(item) % n_rows;
    auto const begin = static_cast<std::uint32_t>(item) / n_rows * run;
    auto const end = std::min(n_rows, begin + run);
    auto const key = OrderedBits(predictions[row]);
    if (key == kNoKey || (labels[row] != 0 && labels[row] != 1)) return {0, 0, 1};
    if (labels[row] == 0) return {};
    auto const lower = PartitionPoint(begin, end, [&](std::uint32_t i) { return keys[i] < key; });
    auto const is_tie = [&](std::uint32_t i) { return keys[i] == key; };
    auto const upper = lower < end && is_tie(lower) ? PartitionPoint(lower, end, is_tie) : lower;
    return {(lower - begin) + (upper - begin), begin == 0 ? 1 : 0, 0};
  }
};

}  // namespace

std::optional<double> RocAreaFromPairs(Fields const& fields, Column<float> const& predictions) {
  constexpr std::size_t kMostRows = std::size_t{1} << 26;  // A double then holds every count.
  auto& devices = fields.layout->Devices();
  auto const n_rows = fields.layout->Rows();
  if (devices.Size() > 1 || n_rows > kMostRows || fields.weights || fields.labels.Width() != 1 ||
      predictions.Width() != 1) {
    return {};
  }
  auto const counts = devices.Reduce(
      Communicator::Local(), Op::kSum, kCounts, [&](int rank, Stream& stream, std::int64_t* out) {
        Buffer<std::uint32_t> const keys{stream, n_rows};
        auto const* const labels = fields.labels.On(rank);
        ForEach(stream, n_rows, KeyOfNegative{labels, predictions.On(rank), keys.Data()});
        auto const run = SortInRuns(stream, keys.Span());
        Accumulate<Op::kSum, kCounts>(
            stream, n_rows * DivRoundUp(n_rows, run),
            CountPairs{labels, predictions.On(rank), keys.Data(),
                       static_cast<std::uint32_t>(n_rows), static_cast<std::uint32_t>(run)},
            out);
      });
  auto const n_pairs =
      counts[kPositives] * (static_cast<std::int64_t>(n_rows) - counts[kPositives]);
  if (counts[kOtherRows] > 0 || n_pairs == 0) return {};
  return static_cast<double>(counts[kHalfPairs]) / static_cast<double>(2 * n_pairs);
}

}  // namespace shardwood
