// The readers of dense and sparse input.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "data/input/sparse_rows.h"
#include "data/input/table.h"
#include "runtime/buffer.h"
#include "support.h"

namespace shardwood::test {
namespace {

/// The bits of each value, with one pattern for every NaN.
std::vector<std::uint32_t> BitsOf(std::vector<float> const& values) {
  std::vector<std::uint32_t> bits(values.size());
  std::ranges::transform(values, bits.begin(), [](float value) {
    return std::bit_cast<std::uint32_t>(std::isnan(value) ? kMissing : value);
  });
  return bits;
}

TEST(Cell, EveryHalfBecomesTheFloatOfTheSameValue) {
  std::vector<float> expected;
  std::vector<float> actual;
  for (int bits = 0; bits < 1 << 16; ++bits) {
    int const exponent = bits >> 10 & 31;
    auto const mantissa = static_cast<float>(bits & 1023);
    auto value =
        exponent == 0 ? std::ldexp(mantissa, -24) : std::ldexp(1024 + mantissa, exponent - 25);
    if (exponent == 31) value = mantissa == 0 ? INFINITY : kMissing;
    expected.push_back(bits < 1 << 15 ? value : -value);
    actual.push_back(ToValue(Half{static_cast<std::uint16_t>(bits)}, kMissing));
  }
  EXPECT_EQ(BitsOf(actual), BitsOf(expected));
}

class TableTest : public OnEachPlacement {};

TEST_P(TableTest, TheKernelReadsWhatTheCpuLoopsRead) {
  constexpr std::size_t kRows = 16;
  std::mt19937 random{0};
  std::vector<std::byte> bytes(kRows * 3 * sizeof(double));
  // Small numbers make category codes and the mark for a missing value likely.
  for (auto& byte : bytes)
    byte = static_cast<std::byte>(random() % 2 == 0 ? random() % 4 : random());
  auto& stream = Lay(1)->Devices().At(0);
  StreamScope const scope{stream};
  Buffer<std::byte> const on_device{stream, bytes};

  for (int number = 0; number < static_cast<int>(ValueType::kLongDouble); ++number) {
    auto const type = static_cast<ValueType>(number);
    std::int64_t size = 0;
    DispatchValueType(type, [&](auto cell) { size = sizeof(cell); });
    // A matrix in C order, one in Fortran order, and a masked column that runs backwards.
    auto const table_at = [&](std::byte const* data) {
      auto const* const mask = reinterpret_cast<std::uint8_t const*>(data);
      return Table{"The data",
                   {{{data, 3 * size, type}, size, kRows, 3},
                    {{data, size, type}, std::int64_t{kRows} * size, kRows, 2},
                    {{data + (kRows - 1) * size, -size, type, mask}, size, kRows, 1}},
                   3,
                   {{0, 0, 2, 2, 2, 2, 5}, {1, 0, 9, 8, 7}}};
    };
    for (auto const columns : {ColumnRange{0, 6}, ColumnRange{0, 3}, ColumnRange{1, 3}}) {
      std::vector<float> expected((kRows - 2) * columns.count);
      ReadOnHost(table_at(bytes.data()), 2, kRows, columns, expected.data());
      Buffer<float> const out{stream, expected.size()};
      Gather(stream, table_at(on_device.Data()), 2, kRows, columns, out.Data());
      EXPECT_EQ(BitsOf(out.ToHost()), BitsOf(expected)) << "type " << number;
    }
  }
}

SHARDWOOD_TEST_ON_EACH_PLACEMENT(TableTest);

TEST(Table, OnlyPlainFloatsInRowOrderAreUsedInPlace) {
  std::vector<float> const cells{0, 1, 2, 3, 4, 5};
  auto const* const data = reinterpret_cast<std::byte const*>(cells.data());
  ArrayBlock const by_row{{data, 8, ValueType::kFloat32}, 4, 3, 2};
  ArrayBlock const by_column{{data, 4, ValueType::kFloat32}, 12, 3, 2};
  EXPECT_EQ(AsDense({"The data", {by_row}}), cells.data());
  EXPECT_EQ(AsDense({"The data", {by_column}}), nullptr);
  EXPECT_EQ(AsDense({"The data", {by_row}, 2}), nullptr);

  Table const recoded{"The data", {by_row}, 2, {{0, 0, 2}, {8, 9}}};
  std::vector<float> out(6);
  ReadOnHost(recoded, 0, 3, {0, 2}, out.data());
  EXPECT_EQ(BitsOf(out), BitsOf({0, 9, kMissing, 3, 4, 5}));
}

/// The columns of row 7 of a matrix with 5 columns, after sorting, or else the error.
std::string Sorted(std::vector<std::uint32_t> const& columns) {
  std::string text;
  auto const read = [&](std::size_t, std::span<Entry> out) {
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = {columns[i], 0};
  };
  auto const print = [&](HostPage const& page) {
    for (auto const& entry : page.Row(0)) text += std::to_string(entry.column);
  };
  try {
    ForEachSortedPage(7, 1, 5, [&](std::size_t) { return columns.size(); }, read, print);
  } catch (Error const& error) {
    return error.what();
  }
  return text;
}

TEST(SparseRows, AreSortedOrRefused) {
  EXPECT_EQ(Sorted({}), "");
  EXPECT_EQ(Sorted({4, 0, 2}), "024");
  EXPECT_EQ(Sorted({0, 5}),
            "Row 7 of the CSR matrix has the column index 5, but there are 5 columns.");
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "two entries for column 1", Sorted({1, 3, 1}));
  for (auto const& indices : {std::vector{2, 1}, std::vector{-1, 1}}) {
    EXPECT_THROW(CheckSparseRow(0, indices, 5, std::identity{}), Error);
  }
}

}  // namespace
}  // namespace shardwood::test
