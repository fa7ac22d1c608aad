#include "collective/communicator.h"

#include <algorithm>
#include <exception>
#include <random>
#include <sstream>
#include <utility>

#include "collective/transport.h"
#include "runtime/error.h"
#include "runtime/stats.h"

namespace shardwood {
namespace {

class LocalCommunicator final : public Communicator {
 public:
  [[nodiscard]] int Rank() const override { return 0; }
  [[nodiscard]] int Size() const override { return 1; }

 private:
  void Reduce(Op, std::span<std::int64_t>) override {}
  std::vector<Bytes> Gather(std::span<std::byte const> own) override {
    return {{own.begin(), own.end()}};
  }
  [[nodiscard]] std::string Name() const override { return "this process"; }
};

std::string TextOf(Communicator::Bytes const& bytes) {
  return {reinterpret_cast<char const*>(bytes.data()), bytes.size()};
}

}  // namespace

Communicator::Communicator() = default;

Communicator::~Communicator() = default;

Communicator& Communicator::Local() {
  static auto* const local = new LocalCommunicator;
  return *local;
}

void Communicator::RunCollectively(std::function<void()> const& work) {
  if (!IsDistributed() || running_) return work();
  running_ = true;
  std::unique_ptr<bool, void (*)(bool*)> const end{&running_, [](bool* flag) { *flag = false; }};
  failed_ = false;
  try {
    work();
  } catch (std::exception const& error) {
    if (failed_) throw;
    RollCall({}, error.what());
  }
  RollCall({}, nullptr);
}

Communicator::Words Communicator::RollCall(Words words, char const* own_error) {
  std::array<std::int64_t, std::tuple_size_v<Words> + 1> call{};
  std::copy(words.begin(), words.end(), call.begin());
  call.back() = own_error != nullptr ? 1 : 0;
  failed_ = true;  // Until the collective has returned.
  Reduce(Op::kMax, call);
  AddStat(Stat::kWorldCalls);
  if (call.back() != 0) {
    auto const own = own_error != nullptr ? "Shardwood failed on " + Name() + ": " + own_error : "";
    int rank = 0;
    for (auto const& message : Gather(std::as_bytes(std::span{own}))) {
      if (!message.empty()) throw Error{TextOf(message), ErrorCode::kWorkerFailed, rank};
      ++rank;
    }
  }
  failed_ = false;
  std::copy_n(call.begin(), words.size(), words.begin());
  return words;
}

Communicator::Words Communicator::AllReduceMax(Words words) {
  return IsDistributed() ? RollCall(words, nullptr) : words;
}

std::int64_t Communicator::AllReduceSum(std::int64_t value) {
  AllReduce(Op::kSum, {&value, 1});
  return value;
}

Communicator::Comparison Communicator::Compare(std::int64_t value, bool flag) {
  // The largest complement belongs to the smallest value.
  auto const largest = AllReduceMax(Words{value, ~value, flag ? 1 : 0});
  return {largest[0] == ~largest[1], largest[2] != 0};
}

std::int64_t Communicator::NewSharedId() {
  std::random_device entropy;
  return AllReduceMax(std::uniform_int_distribution<std::int64_t>{1}(entropy));
}

void Communicator::AfterRollCall(std::function<void()> const& exchange) {
  RollCall({}, nullptr);
  failed_ = true;
  exchange();
  failed_ = false;
  AddStat(Stat::kWorldCalls);
}

void Communicator::AllReduce(Op op, std::span<std::int64_t> values) {
  if (!IsDistributed() || values.empty()) return;
  AfterRollCall([&] { Reduce(op, values); });
}

std::vector<Communicator::Bytes> Communicator::AllGatherBytes(std::span<std::byte const> own) {
  std::vector<Bytes> all;
  AfterRollCall([&] { all = Gather(own); });
  return all;
}

Communicator::Bytes Communicator::AllToAllBytes(std::vector<Bytes> for_rank) {
  if (!IsDistributed()) return std::move(for_rank[0]);
  Bytes arrived;
  AfterRollCall([&] { arrived = Scatter(std::move(for_rank)); });
  return arrived;
}

Communicator::Bytes Communicator::Scatter(std::vector<Bytes> for_rank) {
  Bytes arrived;
  for (int rank = 0; rank < Size(); ++rank) {
    for (auto const& block : Gather(for_rank[rank])) {
      if (rank == Rank()) arrived.insert(arrived.end(), block.begin(), block.end());
    }
  }
  return arrived;
}

void Communicator::Agree(std::map<std::string, std::string> const& facts) {
  std::ostringstream lines;
  for (auto const& [name, value] : facts) lines << name << "=" << value << "\n";
  auto const hash = static_cast<std::int64_t>(std::hash<std::string>{}(lines.str()));
  if (Compare(hash).all_equal) return;

  // Only now do the facts themselves travel, to find the first line that differs.
  auto const own = Name() + "\n" + lines.str();
  auto const all = AllGatherBytes(std::as_bytes(std::span{own}));
  failed_ = true;
  for (auto const& other : all) {
    std::array texts{std::istringstream{TextOf(all[0])}, std::istringstream{TextOf(other)}};
    std::array<std::string, 2> names;
    std::array<std::string, 2> line;
    for (int side = 0; side < 2; ++side) std::getline(texts[side], names[side]);
    while (line[0] == line[1] && (texts[0] || texts[1])) {
      for (int side = 0; side < 2; ++side) std::getline(texts[side], line[side] = "");
    }
    if (line[0] == line[1]) continue;
    Fail("The workers disagree: ", names[0], " has ", line[0], ", but ", names[1], " has ", line[1],
         ".");
  }
  Fail("The workers run builds of Shardwood that hash text differently. Install the same on all.");
}

}  // namespace shardwood
