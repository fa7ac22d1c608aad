// Named values that all workers of a job must share, for `Communicator::Agree`.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

namespace shardwood {

/// Holds them as one text with a line "name=value" for each. Every round copies, compares and
/// hashes its settings, and a text makes that quick.
class Facts {
 public:
  Facts(std::initializer_list<std::pair<std::string_view, std::string_view>> facts = {}) {
    for (auto const& [name, value] : facts) Add(name, value);
  }

  void Add(std::string_view name, std::string_view value) {
    lines_.append(name).append("=").append(value).append("\n");
  }
  void Add(Facts const& more) { lines_ += more.lines_; }

  [[nodiscard]] std::string const& Lines() const { return lines_; }
  bool operator==(Facts const&) const = default;

 private:
  std::string lines_;
};

}  // namespace shardwood
