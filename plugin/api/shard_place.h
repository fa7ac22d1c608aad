// Where a shard lies, as `shardwood.placement` reports it.
#pragma once

#include <cstddef>
#include <vector>

#include "data/layout/layout.h"

namespace shardwood::api {

/// Unlike a `Shard`, it needs no layout, and so may outlast its matrix and its streams.
struct ShardPlace {
  Device const* device;
  std::size_t begin;
  std::size_t end;
};

inline std::vector<ShardPlace> PlacesOf(Layout const& layout) {
  std::vector<ShardPlace> places;
  places.reserve(layout.Shards().size());
  for (auto const& shard : layout.Shards()) {
    places.push_back({layout.Devices().Members()[shard.rank], shard.begin, shard.end});
  }
  return places;
}

}  // namespace shardwood::api
