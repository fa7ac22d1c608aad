#include "collective/socket_tree.h"

namespace shardwood {

std::vector<int> SocketTree::ChildrenOf(int rank, int size) {
  std::vector<int> children;
  for (int bit = 1; rank + bit < size && ParentOf(rank + bit) == rank; bit *= 2) {
    children.push_back(rank + bit);
  }
  return children;
}

void SocketTree::AllReduce(Op op, std::span<std::int64_t> values) const {
  auto const send = [&](int to) { mesh.SendAndReceive(to, std::as_bytes(values), -1, {}); };
  auto const receive = [&](int from, std::span<std::int64_t> into) {
    mesh.SendAndReceive(-1, {}, from, std::as_writable_bytes(into));
  };
  std::vector<std::int64_t> theirs(values.size());
  for (auto const child : child_sockets) {
    receive(child, theirs);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = Combine(op, values[i], theirs[i]);
  }
  if (parent_socket >= 0) {
    send(parent_socket);
    receive(parent_socket, values);
  }
  // The largest subtree has the longest way to go.
  for (auto index = child_sockets.size(); index > 0; --index) send(child_sockets[index - 1]);
}

}  // namespace shardwood
