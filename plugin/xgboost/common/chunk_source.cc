#include "xgboost/common/chunk_source.h"

#include <algorithm>
#include <array>
#include <exception>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>

#include "data/hash.h"
#include "data/input/pass_checksum.h"
#include "runtime/error.h"
#include "src/data/adapter.h"
#include "src/data/cat_container.h"
#include "xgboost/common/array_interface.h"

namespace shardwood::adapter {
namespace {

/// `CatContainer` is larger in an XGBoost that was built with CUDA than in the headers as we
/// compile them. The padding gives XGBoost's constructor room for that.
struct PaddedCategories {
  xgboost::CatContainer container;
  std::array<std::byte, 64> padding{};
};

/// Whether two columns have the same categories in the same order. Numbers of any type may match.
bool SameNames(enc::HostCatIndexView const& a, enc::HostCatIndexView const& b) {
  auto const same = []<typename A, typename B>(A const& left, B const& right) {
    constexpr bool kLeftIsText = std::is_same_v<A, enc::CatStrArrayView>;
    constexpr bool kRightIsText = std::is_same_v<B, enc::CatStrArrayView>;
    if (left.size() != right.size()) return false;
    if (left.empty() || right.empty()) return true;
    if constexpr (kLeftIsText && kRightIsText) {
      auto const* const offsets = left.offsets.data();
      return std::equal(offsets, offsets + left.offsets.size(), right.offsets.data()) &&
             std::equal(left.values.data(), left.values.data() + offsets[left.size()],
                        right.values.data());
    } else if constexpr (!kLeftIsText && !kRightIsText) {
      return std::equal(left.data(), left.data() + left.size(), right.data(), [](auto x, auto y) {
        return static_cast<long double>(x) == static_cast<long double>(y);
      });
    } else {
      return false;
    }
  };
  return std::visit(same, a, b);
}

}  // namespace

ChunkSource::ChunkSource(ExecutionContext& context, xgboost::DMatrix* matrix, ChunkPlan plan,
                         ChunkCallbacks callbacks)
    : context_{context},
      matrix_{matrix},
      shape_{matrix->Ctx(), matrix, nullptr},
      plan_{std::move(plan)},
      callbacks_{callbacks} {}

void ChunkSource::ReportProgress(std::size_t n_cells) const {
  if (callbacks_.progress != nullptr && callbacks_.progress(callbacks_.user, n_cells) != 0) {
    Fail("Building the ShardedDMatrix was interrupted.");
  }
}

char const* ChunkSource::Describe(std::size_t index) const {
  char const* text = nullptr;
  if (callbacks_.describe(callbacks_.user, index, &text) != 0 ||
      (text == nullptr && index < plan_.rows.size())) {
    Fail("Chunk ", index, " could not be read.");
  }
  return text;
}

Recoding ChunkSource::MatchCategories(xgboost::Json const& description) const {
  auto const* const text = Optional(description, "categories");
  if (text == nullptr) return {};
  xgboost::data::ColumnarAdapter const frame{xgboost::get<xgboost::String const>(*text)};
  if (frame.NumColumns() != Columns()) Fail("Its categories are for other columns.");
  auto const* const ctx = matrix_->Ctx();
  auto& own = *matrix_->Info().Cats();
  // The frame may come with reference categories, such as a model's. The matrix then takes those,
  // and each chunk is recoded to them. Otherwise all chunks must have the same categories.
  bool const recodes = frame.HasRefCategorical();
  if (own.Empty() && (recodes || frame.HasCategorical())) {
    PaddedCategories const first{
        xgboost::CatContainer{recodes ? frame.RefCats() : frame.Cats(), recodes}};
    own.Copy(ctx, first.container);
    if (recodes) own.Sort(ctx);
  }
  if (recodes) return RecodingOf(ctx, frame.Cats(), own);
  for (std::size_t column = 0; !own.Empty() && column < Columns(); ++column) {
    if (SameNames(own.HostView().columns[column], frame.Cats().columns[column])) continue;
    auto const& names = matrix_->Info().feature_names;
    Fail("Column ", column, names.empty() ? "" : " ('" + names[column] + "')",
         " has other categories than in the chunks before, or has them in another order. Give it ",
         "one categorical dtype in all chunks.");
  }
  return {};
}

void ChunkSource::Pass(Visit const& visit) const {
  std::size_t first_row = 0;
  for (std::size_t index = 0; index < plan_.rows.size(); first_row += plan_.rows[index++]) {
    auto const* const text = Describe(index);
    // Only a worker without any rows needs the categories of an empty chunk.
    if (plan_.rows[index] == 0 && Rows() > 0) continue;
    std::optional<ChunkArrays> arrays;
    try {
      auto const description = xgboost::Json::Load(xgboost::StringView{text});
      arrays = ParseChunk(context_, description, plan_.missing, MatchCategories(description));
      arrays->CheckColumns(Columns());
    } catch (std::exception const& error) {
      Fail("Chunk ", index, ": ", error.what());
    }
    if (arrays->Rows() != plan_.rows[index]) FailAsChanged(index, "another number of rows");
    visit(index, first_row, *arrays);
  }
  (void)Describe(plan_.rows.size());
}

void ChunkSource::ForEachChunk(std::function<void(Chunk const&)> const& visit) const {
  Pass([&](std::size_t index, std::size_t first_row, ChunkArrays const& arrays) {
    visit(arrays.AsChunk(index, first_row));
  });
}

void ChunkSource::ForEachPage(std::function<void(HostPage const&)> const& visit) const {
  Pass([&](std::size_t index, std::size_t first_row, ChunkArrays const& arrays) {
    arrays.ForEachPage(first_row, Columns(), [&](HostPage const& page) {
      auto const hash =
          HashOf(page.offsets) + 3 * HashOf(std::span{page.entries, page.offsets.back()});
      if (page_hashes_.try_emplace(page.first_row, hash).first->second != hash) {
        FailAsChanged(index, "other values");
      }
      visit(page);
      ReportProgress(page.Rows() * Columns());
    });
  });
}

}  // namespace shardwood::adapter
