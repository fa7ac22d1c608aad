#include "collective/local_links.h"

#include <algorithm>
#include <set>
#include <utility>

namespace shardwood {

Transport* LocalLinks::Find(Devices const& devices) {
  auto const found = std::ranges::find(links_, devices, &Kept::devices);
  if (found == links_.end()) return nullptr;
  links_.splice(links_.begin(), links_, found);
  return found->transport.get();
}

void LocalLinks::MakeRoomFor(Devices const& devices) {
  std::set<Device const*> full;  // Those of `devices` that already keep one other link.
  for (auto link = links_.begin(); link != links_.end();) {
    if (std::ranges::any_of(link->devices, [&](Device* each) { return full.contains(each); })) {
      link = links_.erase(link);
      continue;
    }
    for (auto* const device : link->devices) {
      if (std::ranges::count(devices, device) > 0) full.insert(device);
    }
    ++link;
  }
}

Transport* LocalLinks::Add(Devices const& devices, std::unique_ptr<Transport> transport) {
  links_.push_front({devices, std::move(transport)});
  return links_.front().transport.get();
}

void LocalLinks::Drop(Devices const& devices) {
  links_.remove_if([&](Kept const& link) { return link.devices == devices; });
}

}  // namespace shardwood
