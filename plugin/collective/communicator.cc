#include "collective/communicator.h"

#include <algorithm>
#include <exception>
#include <sstream>
#include <utility>

#include "collective/transport.h"
#include "runtime/error.h"
#include "runtime/stats.h"

namespace shardwood {
namespace {

thread_local Communicator* current_world = nullptr;

std::string TextOf(Communicator::Bytes const& bytes) {
  return {reinterpret_cast<char const*>(bytes.data()), bytes.size()};
}

}  // namespace

Communicator::Communicator() = default;

Communicator::~Communicator() = default;

Communicator* Communicator::Current() { return current_world; }

void Communicator::RunCollectively(std::function<void()> const& work) {
  if (current_world != nullptr) return work();
  std::unique_ptr<Communicator, void (*)(Communicator*)> const scope{current_world = this,
                                                       [](Communicator*) { current_world = nullptr; }};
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
    for (auto const& message : Gather(std::as_bytes(std::span{own}))) {
      if (!message.empty()) Fail(TextOf(message));
    }
  }
  failed_ = false;
  std::copy_n(call.begin(), words.size(), words.begin());
  return words;
}

Communicator::Words Communicator::Largest(Words words) { return RollCall(words, nullptr); }

void Communicator::AllReduce(Op op, std::span<std::int64_t> values) {
  if (values.empty()) return;
  RollCall({}, nullptr);
  failed_ = true;
  Reduce(op, values);
  failed_ = false;
  AddStat(Stat::kWorldCalls);
}

std::vector<Communicator::Bytes> Communicator::AllGather(std::span<std::byte const> own) {
  RollCall({}, nullptr);
  failed_ = true;
  auto all = Gather(own);
  failed_ = false;
  AddStat(Stat::kWorldCalls);
  return all;
}

void Communicator::Agree(std::map<std::string, std::string> const& facts) {
  std::ostringstream lines;
  for (auto const& [name, value] : facts) lines << name << "=" << value << "\n";
  auto const hash = static_cast<std::int64_t>(std::hash<std::string>{}(lines.str()));
  auto const largest = Largest({hash, ~hash});
  if (largest[0] == ~largest[1]) return;

  auto const own = Name() + "\n" + lines.str();
  auto const all = AllGather(std::as_bytes(std::span{own}));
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

std::int64_t LargestInWorld(std::int64_t value) {
  return current_world != nullptr ? current_world->Largest({value})[0] : value;
}

std::int64_t SumOverWorld(std::int64_t value) {
  if (current_world != nullptr) current_world->AllReduce(Op::kSum, {&value, 1});
  return value;
}

}  // namespace shardwood
