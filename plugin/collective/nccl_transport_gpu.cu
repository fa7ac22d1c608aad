// Collectives over NCCL: a thread and a non-blocking communicator for each GPU.
//
// They run on the side stream, so that histograms are built meanwhile. No NCCL call may block for
// ever: each is polled until the context's timeout, or until another rank has failed.
#include <array>
#include <atomic>
#include <vector>

#include "collective/communicator.h"
#include "collective/nccl_library.h"
#include "collective/transport.h"
#include "runtime/error.h"
#include "runtime/gpu.cuh"
#include "runtime/stats.h"
#include "runtime/threads.h"

namespace shardwood {
namespace {

class NcclTransport final : public Transport {
 public:
  explicit NcclTransport(DeviceGroup const& group) : last_group_{&group}, ranks_(group.Size()) {}

  ~NcclTransport() override {
    if (IsForkedChild()) return;
    try {
      last_group_->Run([&](int rank, Stream&) {
        if (ranks_[rank].comm != nullptr) ranks_[rank].nccl->abort(ranks_[rank].comm);
      });
      WaitOnAllRanks(*last_group_);
    } catch (std::exception const&) {
      // CUDA itself is broken, which the next launch reports.
    }
  }

  void Connect(Communicator& comm, DeviceGroup const& group) {
    for (int rank = 0; rank < group.Size(); ++rank) {
      StreamScope const scope{group.At(rank)};
      bool const shares_a_gpu = GetSwitch(Switch::kLogicalGpus) > 0;
      ranks_[rank].nccl =
          shares_a_gpu ? &Nccl::PrivateCopy(group.At(rank).Ordinal()) : Nccl::Installed();
    }
    auto const id = ShareUniqueId(comm, group);
    // NCCL's ranks count through the GPUs of one worker after the other.
    int first_rank = 0;
    int n_ranks = 0;
    int worker = 0;
    for (auto const& size : comm.AllGather(std::vector{group.Size()})) {
      if (worker++ == comm.Rank()) first_rank = n_ranks;
      n_ranks += size[0];
    }
    CallOnEachRank(group, "ncclCommInitRankConfig", [&](int rank, Stream&) {
      Nccl::Config config;
      return ranks_[rank].nccl->init_rank(&ranks_[rank].comm, n_ranks, id, first_rank + rank,
                                          &config);
    });
    ranks_[0].nccl->Check(ranks_[0].nccl->count(ranks_[0].comm, &size_), "ncclCommCount");
  }

  /// NCCL connects the GPUs only in the first collective, so some faults show no earlier.
  void CountRanksWithASum(DeviceGroup const& group) {
    // An allocation may wait for other GPUs, so all are made before any rank starts its sum.
    group.Run([&](int rank, Stream& stream) {
      std::array<std::int64_t, 1> const one{1};
      ranks_[rank].trial = {stream, std::span<std::int64_t const>{one}};
    });
    WaitCheck const watch{group.GetContext(), [this] { CheckAsyncErrors(); }};
    CallOnEachRank(group, "ncclAllReduce", [&](int rank, Stream& stream) {
      auto const& own = ranks_[rank];
      OrderStreams(CudaStreamOf(stream), SideStreamOf(stream));
      return own.nccl->all_reduce(own.trial.Data(), own.trial.Data(), 1, Nccl::kInt64, Nccl::kSum,
                                  own.comm, SideStreamOf(stream));
    });
    WaitOnAllRanks(group);
    for (auto& own : ranks_) {
      if (own.trial.ToHost()[0] != size_) throw NcclError{"A test sum over the GPUs was wrong"};
      own.trial = {};
    }
  }

  void AllReduce(GroupRank& self, Op op, std::int64_t* array, std::size_t count) override {
    Start(self, "ncclAllReduce", [&](Rank const& own, cudaStream_t cuda_stream) {
      return own.nccl->all_reduce(array, array, count, Nccl::kInt64,
                                  op == Op::kSum ? Nccl::kSum : Nccl::kMax, own.comm, cuda_stream);
    });
  }

  void ReduceScatter(GroupRank& self, std::int64_t* array, std::size_t count) override {
    Start(self, "ncclReduceScatter", [&](Rank const& own, cudaStream_t cuda_stream) {
      return own.nccl->reduce_scatter(array, array + self.Rank() * count, count, Nccl::kInt64,
                                      Nccl::kSum, own.comm, cuda_stream);
    });
  }

  void WaitForCollectives(Stream& current) override {
    OrderStreams(SideStreamOf(current), CudaStreamOf(current));
  }

  void CheckAsyncErrors() const override {
    for (auto const& own : ranks_) {
      auto result = Nccl::kSuccess;
      own.nccl->Check(own.nccl->get_async_error(own.comm, &result), "ncclCommGetAsyncError");
      own.nccl->Check(result, "a collective");
    }
  }

 private:
  struct Rank {
    Nccl const* nccl = nullptr;
    Nccl::Comm comm = nullptr;
    Buffer<std::int64_t> trial;  ///< Kept here, so that it outlives a collective that is aborted.
  };

  /// If the first worker cannot make the id, all of them throw.
  Nccl::UniqueId ShareUniqueId(Communicator& comm, DeviceGroup const& group) const {
    std::vector<Nccl::UniqueId> own;
    auto result = Nccl::kSuccess;
    if (comm.Rank() == 0) {
      StreamScope const scope{group.At(0)};
      result = ranks_[0].nccl->get_unique_id(&own.emplace_back());
      if (result != Nccl::kSuccess) own.clear();
    }
    auto const shared = comm.AllGather(own)[0];
    ranks_[0].nccl->Check(result, "ncclGetUniqueId");
    if (shared.empty()) throw NcclError{"NCCL failed in ncclGetUniqueId, on the first worker"};
    return shared[0];
  }

  void WaitOnAllRanks(DeviceGroup const& group) {
    for (int rank = 0; rank < group.Size(); ++rank) {
      StreamScope const scope{group.At(rank)};
      WaitForCollectives(group.At(rank));
    }
  }

  /// Polls until the call that returned `result` has ended, or until `gives_up()`.
  static void AwaitCall(Rank const& own, Stream const& stream, char const* name,
                        Nccl::Result result, std::function<bool()> const& gives_up) {
    AwaitOrTimeOut(stream, [&] {
      if (result == Nccl::kInProgress) {
        own.nccl->Check(own.nccl->get_async_error(own.comm, &result), name);
      }
      own.nccl->Check(result, name);
      return result == Nccl::kSuccess || gives_up();
    });
  }

  /// For setting up, when no `GroupRank` exists yet.
  template <typename Call>
  void CallOnEachRank(DeviceGroup const& group, char const* name, Call const& call) {
    std::atomic<bool> failed{false};
    group.Run([&](int rank, Stream& stream) {
      try {
        AwaitCall(ranks_[rank], stream, name, call(rank, stream), [&] { return failed.load(); });
      } catch (...) {
        failed = true;
        throw;
      }
    });
  }

  /// An NCCL kernel runs until its peers arrive, and CUDA may wait for running kernels when it
  /// allocates or loads a kernel. One rank that did either while the others queue this collective
  /// could block them all. So the ranks' threads meet before the call and after it.
  template <typename Collective>
  void Start(GroupRank& self, char const* name, Collective const& collective) {
    auto& stream = self.GetStream();
    auto const& own = ranks_[self.Rank()];
    self.Meet([&] { last_group_ = &self.Group(); });
    FaultPoint("collective");
    self.StallPoint();
    OrderStreams(CudaStreamOf(stream), SideStreamOf(stream));
    AwaitCall(own, stream, name, collective(own, SideStreamOf(stream)),
              [&] { return self.IsAbandoned(); });
    self.Meet([&] { SetStat(Stat::kNcclRanks, size_); });
  }

  DeviceGroup const* last_group_;  ///< On whose streams collectives may still be waiting.
  std::vector<Rank> ranks_;
  int size_ = 0;
};

}  // namespace

std::unique_ptr<Transport> MakeNcclTransport(Communicator& comm, DeviceGroup const& group) {
  auto transport = std::make_unique<NcclTransport>(group);
  transport->Connect(comm, group);
  transport->CountRanksWithASum(group);
  return transport;
}

}  // namespace shardwood
