// Defines the functions of api/services.h with XGBoost's log and communicator.
#include "api/services.h"

#include <xgboost/context.h>
#include <xgboost/logging.h>

#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "collective/communicator.h"
#include "collective/socket_ring.h"
#include "collective/socket_tree.h"
#include "release.h"
#include "runtime/error.h"
#include "src/collective/allgather.h"
#include "src/collective/allreduce.h"
#include "src/collective/communicator-inl.h"

namespace shardwood::api {
namespace {

namespace collective = xgboost::collective;

/// XGBoost's communicator, which belongs to the thread that entered it.
class RabitCommunicator final : public Communicator {
 public:
  [[nodiscard]] int Rank() const override { return collective::GetRank(); }
  [[nodiscard]] int Size() const override { return collective::GetWorldSize(); }

 private:
  [[noreturn]] void FailAsLost(std::string const& report) const {
    throw Error{"Shardwood lost touch with another worker, which has died or stalled. On " +
                    Name() + ", the connection reports: " + report,
                ErrorCode::kWorkerLost};
  }

  void Check(collective::Result const& result) const {
    if (!result.OK()) FailAsLost(result.Report());
  }

  [[nodiscard]] collective::Comm const& Connections() const {
    return collective::GlobalCommGroup()->Ctx(&ctx_, xgboost::DeviceOrd::CPU());
  }

  /// -1 if there is none, as with a federated communicator.
  [[nodiscard]] int SocketTo(int rank) const {
    auto const& comm = Connections();
    return comm.HasChan(rank) ? comm.Chan(rank)->Socket()->Handle() : -1;
  }

  /// Calls `work` with a ring and a tree on XGBoost's sockets. Returns false, and does nothing, if
  /// there are none. XGBoost's own collectives must then do the work.
  template <typename Work>
  bool OnSockets(Work const& work) const {
    SocketRing const ring{Rank(), Size(), SocketTo((Rank() + 1) % Size()),
                          SocketTo((Rank() + Size() - 1) % Size()), Connections().Timeout()};
    if (ring.next_socket < 0 || ring.previous_socket < 0) return false;
    auto const on_tree = [&](int rank) { return Connections().Chan(rank)->Socket()->Handle(); };
    SocketTree tree{Rank() > 0 ? on_tree(SocketTree::ParentOf(Rank())) : -1, {}, ring.timeout};
    for (auto const child : SocketTree::ChildrenOf(Rank(), Size())) {
      tree.child_sockets.push_back(on_tree(child));
    }
    try {
      work(ring, tree);
    } catch (std::system_error const& error) {
      FailAsLost(error.what());
    }
    return true;
  }

  void Reduce(Op op, std::span<std::int64_t> values) override {
    // Each hop of the tree carries all values. These take about as long to send as a hop's latency.
    constexpr std::size_t kMostOnTree = 4096;
    auto const reduce = [&](SocketRing const& ring, SocketTree const& tree) {
      values.size() <= kMostOnTree ? tree.AllReduce(op, values) : ring.AllReduce(op, values);
    };
    if (OnSockets(reduce)) return;
    Check(collective::Allreduce(&ctx_, xgboost::linalg::MakeVec(values.data(), values.size()),
                                op == Op::kSum ? collective::Op::kSum : collective::Op::kMax));
  }

  std::vector<Bytes> Gather(std::span<std::byte const> own) override {
    std::vector<Bytes> all;
    if (OnSockets([&](SocketRing const& ring, auto&) { all = ring.AllGather(own); })) return all;
    // One byte more, so that no worker's share is empty.
    std::vector<std::int8_t> sent(own.size() + 1);
    std::transform(own.begin(), own.end(), sent.begin(),
                   [](std::byte b) { return static_cast<std::int8_t>(b); });
    std::vector<std::int64_t> starts;
    xgboost::HostDeviceVector<std::int8_t> received;
    Check(collective::AllgatherV(&ctx_, xgboost::linalg::MakeVec(sent.data(), sent.size()), &starts,
                                 &received));
    auto const* const bytes = reinterpret_cast<std::byte const*>(received.ConstHostPointer());
    for (std::size_t rank = 0; rank + 1 < starts.size(); ++rank) {
      all.emplace_back(bytes + starts[rank], bytes + starts[rank + 1] - 1);
    }
    return all;
  }

  Bytes Scatter(std::vector<Bytes> for_rank) override {
    Bytes arrived;
    auto const scatter = [&](SocketRing const& ring, auto&) {
      arrived = ring.AllToAll(std::exchange(for_rank, {}));
    };
    if (OnSockets(scatter)) return arrived;
    return Communicator::Scatter(std::move(for_rank));
  }

  [[nodiscard]] std::string Name() const override {
    auto const task = Connections().TaskID();
    return "worker " + std::to_string(Rank()) +
           (task.empty() ? "" : " (" + std::string{task} + ")");
  }

  xgboost::Context ctx_;
};

}  // namespace

char const* XGBoostRelease() { return adapter::release::kName; }

void Warn(std::string const& message) { LOG(WARNING) << message; }

bool LogsInfo() { return xgboost::ConsoleLogger::ShouldLog(xgboost::ConsoleLogger::LV::kInfo); }

void LogInfo(std::string const& message) { LOG(INFO) << message; }

bool IsDistributed() { return collective::IsDistributed(); }

Communicator& XGBoostCommunicator() {
  // Never destroyed: NCCL cannot be shut down once CUDA is unloading.
  thread_local auto* const comm = new RabitCommunicator;
  return *comm;
}

}  // namespace shardwood::api
