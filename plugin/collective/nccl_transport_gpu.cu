// Collectives over NCCL: a thread and a non-blocking communicator for each GPU.
//
// They run on the side stream, so that histograms are built meanwhile. No NCCL call may block for
// ever: each is polled until the call's timeout, or until another rank has failed.
#include <atomic>
#include <vector>

#include "collective/nccl_library.h"
#include "collective/transport.h"
#include "collective/communicator.h"
#include "runtime/error.h"
#include "runtime/gpu.cuh"
#include "runtime/stats.h"
#include "runtime/threads.h"

namespace shardwood {
namespace {

class NcclTransport final : public Transport {
 public:
  explicit NcclTransport(DeviceGroup const& group) : group_{group}, ranks_(group.Size()) {}

  ~NcclTransport() override {
    if (IsForkedChild()) return;
    try {
      group_.Run([&](int rank, Stream&) {
        if (ranks_[rank].comm != nullptr) ranks_[rank].nccl->abort(ranks_[rank].comm);
      });
      Join();
    } catch (std::exception const&) {
      // CUDA itself is broken, which the next launch reports.
    }
  }

  void Connect() {
    for (int rank = 0; rank < group_.Size(); ++rank) {
      StreamScope const scope{group_.At(rank)};
      bool const shares_a_gpu = GetSwitch(Switch::kLogicalGpus) > 0;
      ranks_[rank].nccl =
          shares_a_gpu ? &Nccl::PrivateCopy(group_.At(rank).Ordinal()) : Nccl::Installed();
    }
    Nccl::UniqueId id{};
    if (Communicator::Current() == nullptr || Communicator::Current()->Rank() == 0) {
      StreamScope const scope{group_.At(0)};
      ranks_[0].nccl->Check(ranks_[0].nccl->get_unique_id(&id), "ncclGetUniqueId");
    }
    id = GatherFromWorld(std::vector{id})[0][0];
    int first_rank = 0;
    int n_ranks = 0;
    int process = 0;
    for (auto const& size : GatherFromWorld(std::vector{group_.Size()})) {
      if (Communicator::Current() != nullptr && process++ == Communicator::Current()->Rank())
        first_rank = n_ranks;
      n_ranks += size[0];
    }
    CallOnEachRank("ncclCommInitRankConfig", [&](int rank, Stream&) {
      Nccl::Config config;
      return ranks_[rank].nccl->init_rank(&ranks_[rank].comm, n_ranks, id, first_rank + rank,
                                          &config);
    });
    ranks_[0].nccl->Check(ranks_[0].nccl->count(ranks_[0].comm, &size_), "ncclCommCount");
  }

  void AllReduce(Op op, Arrays arrays, std::size_t count) override {
    Start("ncclAllReduce", [&](int rank, cudaStream_t cuda_stream) {
      return ranks_[rank].nccl->all_reduce(arrays[rank], arrays[rank], count, Nccl::kInt64,
                                           op == Op::kSum ? Nccl::kSum : Nccl::kMax,
                                           ranks_[rank].comm, cuda_stream);
    });
  }

  void ReduceScatter(Arrays arrays, std::size_t count) override {
    Start("ncclReduceScatter", [&](int rank, cudaStream_t cuda_stream) {
      return ranks_[rank].nccl->reduce_scatter(arrays[rank], arrays[rank] + rank * count, count,
                                               Nccl::kInt64, Nccl::kSum, ranks_[rank].comm, cuda_stream);
    });
  }

  void Join() override {
    for (int rank = 0; rank < group_.Size(); ++rank) {
      StreamScope const scope{group_.At(rank)};
      OrderStreams(SideStreamOf(group_.At(rank)), CudaStreamOf(group_.At(rank)));
    }
  }

 private:
  struct Rank {
    Nccl const* nccl = nullptr;
    Nccl::Comm comm = nullptr;
  };

  template <typename Call>
  void CallOnEachRank(char const* name, Call const& call) {
    std::atomic<bool> failed{false};
    group_.Run([&](int rank, Stream& stream) {
      auto const& own = ranks_[rank];
      try {
        auto result = call(rank, stream);
        AwaitOrTimeOut(stream, [&] {
          if (result == Nccl::kInProgress)
            own.nccl->Check(own.nccl->get_async_error(own.comm, &result), name);
          own.nccl->Check(result, name);
          return result == Nccl::kSuccess || failed;
        });
      } catch (...) {
        failed = true;
        throw;
      }
    });
  }

  template <typename Collective>
  void Start(char const* name, Collective const& collective) {
    if (Communicator::Current() != nullptr) Communicator::Current()->Largest({});  // NCCL has no roll call.
    bool const last_rank_stalls = CountDown(Switch::kStallAfter);
    CallOnEachRank(name, [&](int rank, Stream& stream) {
      FaultPoint("collective");
      if (last_rank_stalls && rank == group_.Size() - 1)
        AwaitOrTimeOut(stream, [] { return false; });
      OrderStreams(CudaStreamOf(stream), SideStreamOf(stream));
      return collective(rank, SideStreamOf(stream));
    });
    SetStat(Stat::kNcclRanks, size_);
  }

  DeviceGroup const& group_;
  std::vector<Rank> ranks_;
  int size_ = 0;
};

}  // namespace

std::unique_ptr<Transport> MakeNcclTransport(DeviceGroup const& group) {
  auto transport = std::make_unique<NcclTransport>(group);
  transport->Connect();
  return transport;
}

}  // namespace shardwood
