// Bins that are packed bit by bit, in each of the forms that XGBoost's pages take.
#include "data/input/packed_bins.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>
#include <vector>

#include "runtime/buffer.h"
#include "support.h"

namespace shardwood::test {
namespace {

constexpr std::size_t kRows = 50;
constexpr std::uint32_t kColumns = 4;
constexpr float kAbsent = -1;
Cuts const kCuts{{0, 1, 4, 704, 736}, std::vector<float>(736)};

struct Form {
  bool has_missing;
  bool is_by_column;
  bool has_fields;
};

/// Random rows, and their bytes. The value of a bin is its number.
struct Page {
  std::vector<float> cells = std::vector<float>(kRows * kColumns, kAbsent);
  std::vector<PackedField> fields;
  std::vector<std::uint8_t> bytes = std::vector<std::uint8_t>(1000);
  PackedBins bins{.padding_bytes = 8};

  explicit Page(Form form) {
    bins.row_symbols = form.is_by_column ? kColumns : kColumns - 1;
    bins.has_missing = form.has_missing;
    bins.missing_symbol = 1000;
    for (std::uint32_t i = 0; i < bins.row_symbols; ++i) {
      auto const width = form.has_fields && form.is_by_column ? std::bit_width(kCuts.Bins(i)) : 10;
      fields.push_back({form.is_by_column ? kCuts.starts[i] : 0, (1U << width) - 1, bins.row_bits});
      bins.row_bits += width;
    }
    std::mt19937 random{1};
    for (std::size_t row = 0; row < kRows; ++row) {
      auto column = form.is_by_column ? 0 : static_cast<std::uint32_t>(row % 2);
      for (auto const field : fields) {
        auto symbol = form.has_fields ? field.mask : bins.missing_symbol;
        if (!form.has_missing || random() % 3 > 0) {
          auto const bin = kCuts.starts[column] + random() % kCuts.Bins(column);
          cells[row * kColumns + column] = static_cast<float>(bin);
          symbol = bin - field.first_bin;
        }
        Write(row * bins.row_bits + field.offset, std::popcount(field.mask), symbol,
              form.has_fields);
        ++column;
      }
    }
  }

  void Write(std::size_t at, int width, std::uint32_t symbol, bool lowest_first) {
    for (int k = 0; k < width; ++k, ++at) {
      auto const bit = symbol >> (lowest_first ? k : width - 1 - k) & 1;
      bytes[bins.padding_bytes + at / 8] |= bit << (lowest_first ? at % 8 : 7 - at % 8);
    }
  }
};

class PackedBinsTest : public OnEachPlacement {};

TEST_P(PackedBinsTest, AnyRectangleOfEveryFormGivesItsValues) {
  auto const layout = Lay(kRows);
  auto& stream = layout->Devices().At(0);
  StreamScope const scope{stream};
  std::vector<Entry> of_bin;
  for (std::uint32_t column = 0; column < kColumns; ++column) {
    while (of_bin.size() < kCuts.starts[column + 1]) {
      of_bin.push_back({column, static_cast<float>(of_bin.size())});
    }
  }
  for (auto const form :
       {Form{false, true, false}, Form{true, true, false}, Form{true, false, false},
        Form{false, true, true}, Form{true, true, true}, Form{true, false, true}}) {
    Page page{form};
    page.bins.first_part_bytes = 61;
    Buffer<std::uint8_t> const first{stream, std::span{page.bytes}.first(61)};
    Buffer<std::uint8_t> const second{stream, std::span{page.bytes}.subspan(61)};
    Buffer<PackedField> const fields{stream, page.fields};
    page.bins.first_part = first.Data();
    page.bins.second_part = second.Data();
    page.bins.fields = form.has_fields ? fields.Data() : nullptr;

    for (auto const columns : {ColumnRange{0, kColumns}, ColumnRange{1, 2}}) {
      constexpr std::size_t kBegin = 3;
      std::vector<float> expected;
      for (auto row = kBegin; row < kRows; ++row) {
        auto const* const cells = &page.cells[row * kColumns + columns.first];
        expected.insert(expected.end(), cells, cells + columns.count);
      }
      auto const out = Buffer<float>::Zeros(stream, expected.size());
      VisitPackedBins(stream, page.bins, kCuts, of_bin, {0, 0, kRows},
                      [&](Chunk const& chunk) { chunk.read(kBegin, kRows, columns, out.Data()); });
      auto actual = out.ToHost();
      std::ranges::replace_if(actual, [](float value) { return std::isnan(value); }, kAbsent);
      EXPECT_EQ(actual, expected);
    }
  }
}

SHARDWOOD_TEST_ON_EACH_PLACEMENT(PackedBinsTest);

}  // namespace
}  // namespace shardwood::test
