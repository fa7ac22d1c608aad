#include "collective/socket_ring.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace shardwood {
namespace {

void Exchange(SocketRing const& ring, std::span<std::byte const> out, std::span<std::byte> in) {
  ring.mesh.SendAndReceive(ring.next_socket, out, ring.previous_socket, in);
}

int RankBefore(SocketRing const& ring, int distance) {
  return (ring.rank + ring.size - distance) % ring.size;
}

/// Each worker starts with the bytes `part_of(its rank)`, and ends with those of every rank.
template <typename PartOf>
void PassAround(SocketRing const& ring, PartOf const& part_of) {
  for (int step = 0; step + 1 < ring.size; ++step) {
    Exchange(ring, std::as_bytes(part_of(RankBefore(ring, step))),
             std::as_writable_bytes(part_of(RankBefore(ring, step + 1))));
  }
}

}  // namespace

void SocketRing::AllReduce(Op op, std::span<std::int64_t> values) const {
  auto const part_of = [&](int owner) {
    auto const begin = values.size() * owner / size;
    return values.subspan(begin, values.size() * (owner + 1) / size - begin);
  };
  // Each part starts at the rank after its owner, and gathers all values on its way there.
  std::vector<std::int64_t> received;
  for (int step = 1; step < size; ++step) {
    auto const part = part_of(RankBefore(*this, step + 1));
    received.resize(part.size());
    Exchange(*this, std::as_bytes(part_of(RankBefore(*this, step))),
             std::as_writable_bytes(std::span{received}));
    for (std::size_t i = 0; i < part.size(); ++i) part[i] = Combine(op, part[i], received[i]);
  }
  PassAround(*this, part_of);
}

std::vector<std::vector<std::byte>> SocketRing::AllGather(std::span<std::byte const> own) const {
  std::vector<std::uint64_t> sizes(size, own.size());
  PassAround(*this, [&](int owner) { return std::span{&sizes[owner], 1}; });
  std::vector<std::vector<std::byte>> all(sizes.begin(), sizes.end());
  std::ranges::copy(own, all[rank].begin());
  PassAround(*this, [&](int owner) { return std::span{all[owner]}; });
  return all;
}

std::vector<std::byte> SocketRing::AllToAll(std::vector<std::vector<std::byte>> for_rank) const {
  auto arrived = std::move(for_rank[rank]);
  // A worker's blocks travel together, the nearest rank's first. Each stop takes off the first.
  std::vector<std::uint64_t> sizes;
  std::vector<std::byte> blocks;
  for (int distance = 1; distance < size; ++distance) {
    auto const block = std::move(for_rank[(rank + distance) % size]);
    sizes.push_back(block.size());
    blocks.insert(blocks.end(), block.begin(), block.end());
  }
  while (!sizes.empty()) {
    auto const sent_sizes = sizes;
    Exchange(*this, std::as_bytes(std::span{sent_sizes}), std::as_writable_bytes(std::span{sizes}));
    auto const sent = std::exchange(blocks, {});
    blocks.resize(std::reduce(sizes.begin(), sizes.end()));
    Exchange(*this, sent, blocks);
    auto const own_end = blocks.begin() + static_cast<std::ptrdiff_t>(sizes.front());
    arrived.insert(arrived.end(), blocks.begin(), own_end);
    blocks.erase(blocks.begin(), own_end);
    sizes.erase(sizes.begin());
  }
  return arrived;
}

}  // namespace shardwood
