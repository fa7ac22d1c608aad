#include "collective/communicator.h"

#include <random>
#include <sstream>
#include <utility>

#include "collective/call.h"
#include "collective/transport.h"
#include "runtime/error.h"

namespace shardwood {
namespace {

class LocalCommunicator final : public Communicator {
 public:
  [[nodiscard]] int Rank() const override { return 0; }
  [[nodiscard]] int Size() const override { return 1; }

 private:
  [[nodiscard]] std::optional<Sockets> FindSockets() const override { return std::nullopt; }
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

void Communicator::RunCollectively(std::function<void()> const& work) { Run(work, false); }

void Communicator::RunOptimistically(std::function<void()> const& work) { Run(work, true); }

void Communicator::Run(std::function<void()> const& work, bool optimistic) {
  if (!IsDistributed() || call_ != nullptr) return work();
  Call call{*this, optimistic};
  call_ = &call;
  std::unique_ptr<Call*, void (*)(Call**)> const end{&call_, [](Call** at) { *at = nullptr; }};
  call.Run(work);
}

Communicator::Call& Communicator::CurrentCall() const {
  if (call_ == nullptr) Fail("Shardwood used a collective outside a call. This is a bug.");
  return *call_;
}

void Communicator::FailAsLost(std::string const& reason) const {
  throw Error{"Shardwood lost touch with another worker, which has died or stalled. On " +
                  CurrentCall().Name() + ", the connection reports: " + reason,
              ErrorCode::kWorkerLost};
}

bool Communicator::AllConfirm(bool holds, std::int64_t value) {
  if (!IsDistributed()) return holds;
  if (!holds) StopAssuming();
  if (CurrentCall().Assume(value)) return true;
  auto const [all_equal, any_denies] = Compare(value, !holds);
  return all_equal && !any_denies;
}

void Communicator::StopAssuming() {
  if (IsDistributed()) CurrentCall().StopAssuming();
}

void Communicator::Conclude() {
  if (IsDistributed()) CurrentCall().Conclude();
}

void Communicator::CheckOtherWorkers() {
  if (IsDistributed()) CurrentCall().CheckOtherWorkers();
}

Communicator::Words Communicator::AllReduceMax(Words words) {
  return IsDistributed() ? CurrentCall().AllReduceMax(words) : words;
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

void Communicator::AllReduce(Op op, std::span<std::int64_t> values) {
  if (IsDistributed() && !values.empty()) CurrentCall().AllReduce(op, values);
}

std::vector<Communicator::Bytes> Communicator::AllGatherBytes(std::span<std::byte const> own) {
  return CurrentCall().AllGather(own);
}

Communicator::Bytes Communicator::AllToAllBytes(std::vector<Bytes> for_rank) {
  return IsDistributed() ? CurrentCall().AllToAll(std::move(for_rank)) : std::move(for_rank[0]);
}

void Communicator::Agree(Facts const& facts) {
  auto const hash = static_cast<std::int64_t>(std::hash<std::string>{}(facts.Lines()));
  if (AllConfirm(true, hash)) return;

  // Only now do the facts themselves travel, to find the first line that differs.
  auto const own = Name() + "\n" + facts.Lines();
  auto const all = AllGatherBytes(std::as_bytes(std::span{own}));
  CurrentCall().AllWillThrow();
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
