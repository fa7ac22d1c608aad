// Collectives over NCCL. nccl_ranks.h says how its calls are kept from blocking for ever.
#include <array>
#include <atomic>
#include <set>
#include <vector>

#include "collective/communicator.h"
#include "collective/nccl_ranks.h"
#include "collective/side_stream.h"
#include "collective/transport.h"
#include "runtime/error.h"
#include "runtime/stats.h"
#include "runtime/test_switches.h"
#include "runtime/threads.h"

namespace shardwood {
namespace {

using Rank = NcclRanks::Rank;

/// A collective without its array. NCCL chooses its algorithm by these.
struct Shape {
  bool scatters;
  Op op;
  std::size_t count;

  auto operator<=>(Shape const&) const = default;

  [[nodiscard]] char const* Name() const {
    return scatters ? "ncclReduceScatter" : "ncclAllReduce";
  }

  Nccl::Result Queue(Rank const& own, std::int64_t* array, CUstream_st* stream) const {
    auto const call = scatters ? own.nccl->reduce_scatter : own.nccl->all_reduce;
    return call(array, scatters ? array + own.index * count : array, count, Nccl::kInt64,
                op == Op::kSum ? Nccl::kSum : Nccl::kMax, own.comm, stream);
  }
};

class NcclTransport final : public Transport {
 public:
  NcclTransport(Communicator& comm, DeviceGroup const& group, NcclMode mode)
      : comm_{comm},
        last_group_{&group},
        ranks_{group},
        is_blocking_{mode == NcclMode::kBlocking} {}

  ~NcclTransport() override {
    if (IsForkedChild()) return;
    try {
      ranks_.Abort(std::make_exception_ptr(Error{"NCCL has been aborted."}));
      JoinAllSideStreams(*last_group_);
    } catch (std::exception const&) {  // NOLINT(bugprone-empty-catch)
      // CUDA itself is broken, which the next launch reports.
    }
  }

  void Connect(DeviceGroup const& group) {
    auto const id = ShareUniqueId(group);
    // NCCL's ranks count through the GPUs of one worker after the other.
    int first_rank = 0;
    int worker = 0;
    for (auto const& size : comm_.AllGather(std::vector{group.Size()})) {
      if (worker++ == comm_.Rank()) first_rank = size_;
      size_ += size[0];
    }
    ranks_.CallOnEach(group, "ncclCommInitRankConfig",
                      [id, first_rank, size = size_, blocking = is_blocking_](Rank& own, Stream&) {
                        Nccl::Config config{.blocking = blocking ? 1 : 0};
                        return own.nccl->init_rank(&own.comm, size, id, first_rank + own.index,
                                                   &config);
                      });
  }

  /// NCCL connects the GPUs only in the first collective, so some faults show no earlier.
  void CountRanksWithASum(DeviceGroup const& group) {
    // An allocation may wait for other GPUs, so all are made before any rank starts its sum.
    std::vector<std::int64_t*> arrays(group.Size());
    group.Run([&](int rank, Stream& stream) {
      std::array<std::int64_t, 1> const one{1};
      ranks_.At(rank).trial = {stream, std::span<std::int64_t const>{one}};
      arrays[rank] = ranks_.At(rank).trial.Data();
    });
    QueueOnAllRanks(group, {false, Op::kSum, 1}, arrays);
    WaitCheck const watch{group.GetContext(), [this] { CheckAsyncErrors(); }};
    JoinAllSideStreams(group);
    for (int rank = 0; rank < group.Size(); ++rank) {
      auto& trial = ranks_.At(rank).trial;
      if (trial.ToHost()[0] != size_) throw NcclError{"A test sum over the GPUs was wrong"};
      trial = {};
    }
  }

  void AllReduce(GroupRank& self, Op op, std::int64_t* /*array*/, std::size_t count) override {
    Start(self, {false, op, count});
  }

  void ReduceScatter(GroupRank& self, std::int64_t* /*array*/, std::size_t count) override {
    Start(self, {true, Op::kSum, count});
  }

  void WaitForCollectives(Stream& current) override { JoinSideStream(current); }
  void CheckAsyncErrors() const override { ranks_.CheckAsyncErrors(); }
  void Abort(std::exception_ptr const& reason) override { ranks_.Abort(reason); }
  [[nodiscard]] std::int64_t CountQueued() const override { return n_queued_; }

 private:
  /// If the first worker cannot make the id, all of them throw.
  Nccl::UniqueId ShareUniqueId(DeviceGroup const& group) const {
    auto const& nccl = *ranks_.At(0).nccl;
    std::vector<Nccl::UniqueId> own;
    auto result = Nccl::kSuccess;
    if (comm_.Rank() == 0) {
      StreamScope const scope{group.At(0)};
      result = nccl.get_unique_id(&own.emplace_back());
      if (result != Nccl::kSuccess) own.clear();
    }
    auto const shared = comm_.AllGather(own)[0];
    nccl.Check(result, "ncclGetUniqueId");
    if (shared.empty()) throw NcclError{"NCCL failed in ncclGetUniqueId, on the first worker"};
    return shared[0];
  }

  static void JoinAllSideStreams(DeviceGroup const& group) {
    for (int rank = 0; rank < group.Size(); ++rank) {
      StreamScope const scope{group.At(rank)};
      JoinSideStream(group.At(rank));
    }
  }

  /// An NCCL kernel runs until its peers arrive, and CUDA may wait for running kernels when it
  /// allocates or loads a kernel. One rank that did either while the others queue this collective
  /// could block them all. So it is queued for all ranks while their threads meet.
  void Start(GroupRank& self, Shape shape) {
    FaultPoint("collective");
    self.StallPoint();
    self.Meet([&] {
      last_group_ = &self.Group();
      QueueOnAllRanks(self.Group(), shape, {self.Arrays().begin(), self.Arrays().end()});
      SetStat(Stat::kNcclRanks, size_);
    });
  }

  void QueueOnAllRanks(DeviceGroup const& group, Shape shape,
                       std::vector<std::int64_t*> const& arrays) {
    if (is_blocking_ && known_shapes_.insert(shape).second) Prepare(group, shape, arrays);
    ranks_.CallOnEach(group, shape.Name(), [shape, arrays](Rank& own, Stream& stream) {
      return shape.Queue(own, arrays[own.index], ForkSideStream(stream));
    });
    ++n_queued_;
  }

  /// A collective's call waits for the peers only if NCCL must first connect them for another
  /// algorithm, so only for a new shape. If that call had to be abandoned, nothing could abort the
  /// kernels before it, and its own might start when its array is gone. So the kernels are waited
  /// for, and the connecting is done by a simulated call, which launches nothing.
  void Prepare(DeviceGroup const& group, Shape shape, std::vector<std::int64_t*> const& arrays) {
    JoinAllSideStreams(group);
    for (int rank = 0; rank < group.Size(); ++rank) group.At(rank).Synchronize();
    comm_.RollCall();  // A worker that has failed by now need not cost the others a thread.
    if (ranks_.At(0).nccl->group_simulate_end == nullptr) return;
    ranks_.CallOnEach(group, shape.Name(), [shape, arrays](Rank& own, Stream& stream) {
      auto* const side_stream = ForkSideStream(stream);
      own.nccl->Check(own.nccl->group_start(), "ncclGroupStart");
      auto const queued = shape.Queue(own, arrays[own.index], side_stream);
      Nccl::Simulation simulation;
      auto const ended = own.nccl->group_simulate_end(&simulation);
      return queued != Nccl::kSuccess ? queued : ended;
    });
  }

  Communicator& comm_;
  DeviceGroup const* last_group_;  ///< On whose streams collectives may still be waiting.
  NcclRanks ranks_;
  bool is_blocking_;
  int size_ = 0;
  std::set<Shape> known_shapes_;
  std::atomic<std::int64_t> n_queued_{0};
};

}  // namespace

std::unique_ptr<Transport> MakeNcclTransport(Communicator& comm, DeviceGroup const& group,
                                             NcclMode mode) {
  auto transport = std::make_unique<NcclTransport>(comm, group, mode);
  transport->Connect(group);
  transport->CountRanksWithASum(group);
  return transport;
}

}  // namespace shardwood
