// Defines the functions of api/services.h with XGBoost's log and communicator.
#include "api/services.h"

#include <xgboost/context.h>
#include <xgboost/logging.h>

#include <optional>
#include <string>
#include <vector>

#include "collective/communicator.h"
#include "collective/socket_tree.h"
#include "release.h"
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

  [[nodiscard]] std::optional<Sockets> FindSockets() const override {
    Sockets sockets{SocketTo((Rank() + 1) % Size()),
                    SocketTo((Rank() + Size() - 1) % Size()),
                    -1,
                    {},
                    Connections().Timeout()};
    if (sockets.next < 0 || sockets.previous < 0) return std::nullopt;
    auto const on_tree = [&](int rank) { return Connections().Chan(rank)->Socket()->Handle(); };
    if (Rank() > 0) sockets.parent = on_tree(SocketTree::ParentOf(Rank()));
    for (auto const child : SocketTree::ChildrenOf(Rank(), Size())) {
      sockets.children.push_back(on_tree(child));
    }
    return sockets;
  }

  void Reduce(Op op, std::span<std::int64_t> values) override {
    Check(collective::Allreduce(&ctx_, xgboost::linalg::MakeVec(values.data(), values.size()),
                                op == Op::kSum ? collective::Op::kSum : collective::Op::kMax));
  }

  std::vector<Bytes> Gather(std::span<std::byte const> own) override {
    std::vector<Bytes> all;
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
