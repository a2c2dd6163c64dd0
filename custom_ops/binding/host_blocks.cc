#include "binding/host_blocks.h"

#include <list>
#include <mutex>

#include "cpu/pages.h"
#include "paddle/phi/api/include/context_pool.h"

namespace pf::binding {
namespace {

using Block = std::shared_ptr<phi::Allocation>;

constexpr int64_t kLeastReusedBytes = 128 << 10;  // from here on, the C library asks the system

// Nobody waits for the lock, since a forked process may find it taken for good.
class IdleBlocks {
 public:
  Block take(size_t bytes) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return {};
    for (auto at = newest_first_.begin(); at != newest_first_.end(); ++at) {
      if ((*at)->size() < bytes || (*at)->size() > bytes + bytes / 8) continue;
      const Block block = std::move(*at);
      newest_first_.erase(at);
      bytes_ -= block->size();
      return block;
    }
    return {};
  }

  void keep(Block block) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || block->size() > kMostBytes) return;
    bytes_ += block->size();
    newest_first_.push_front(std::move(block));
    for (; bytes_ > kMostBytes || newest_first_.size() > kMostBlocks; newest_first_.pop_back())
      bytes_ -= newest_first_.back()->size();
  }

 private:
  static constexpr size_t kMostBytes = 256 << 20, kMostBlocks = 256;
  std::mutex mutex_;
  std::list<Block> newest_first_;
  size_t bytes_ = 0;
};

}  // namespace

Block host_block(int64_t bytes) {
  static phi::Allocator& allocator = *paddle::GetAllocator(phi::CPUPlace());
  if (bytes < kLeastReusedBytes) return allocator.Allocate(bytes);
  static IdleBlocks& idle = *new IdleBlocks;  // tensors may outlive static objects
  Block block = idle.take(bytes);
  if (!block) {
    block = allocator.Allocate(bytes);
    cpu::prefer_huge_pages(block->ptr(), bytes);
  }
  return {block.get(), [block](phi::Allocation*) mutable { idle.keep(std::move(block)); }};
}

}  // namespace pf::binding
