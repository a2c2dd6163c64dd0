#pragma once

#include <map>
#include <mutex>

namespace pf::cuda {

// Answers of the driver or a library, kept for all threads. It starts afresh at a fixed size, so
// that a program with ever new shapes stays bounded.
template <typename Key, typename Value>
class Memo {
 public:
  template <typename Compute>
  Value get(const Key& key, const Compute& compute) {
    const std::lock_guard<std::mutex> lock(mutex_);
    if (const auto found = entries_.find(key); found != entries_.end()) return found->second;
    if (entries_.size() == kCapacity) entries_.clear();
    return entries_.emplace(key, compute()).first->second;
  }

 private:
  static constexpr size_t kCapacity = 4096;
  std::mutex mutex_;
  std::map<Key, Value> entries_;
};

}  // namespace pf::cuda
