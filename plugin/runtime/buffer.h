// Memory on a device, which frees itself.
#pragma once

#include <cstddef>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "runtime/stream.h"

namespace shardwood {

/// An uninitialised array on one device. It remembers its stream: all its operations are queued
/// there, and so is freeing it.
template <typename T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Buffer() = default;
  Buffer(Stream& stream, std::size_t size, Contents contents = Contents::kScratch)
      : stream_{&stream},
        data_{static_cast<T*>(stream.Allocate(size * sizeof(T), contents))},
        size_{size} {}
  Buffer(Stream& stream, std::span<T const> values, Contents contents = Contents::kScratch)
      : Buffer{stream, values.size(), contents} {
    Upload(values);
  }
  Buffer(Buffer&& other) noexcept { Swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    Buffer{std::move(other)}.Swap(*this);
    return *this;
  }
  ~Buffer() {
    if (stream_ != nullptr) stream_->Free(data_, size_ * sizeof(T));
  }

  [[nodiscard]] static Buffer Zeros(Stream& stream, std::size_t size) {
    Buffer buffer{stream, size};
    buffer.Zero();
    return buffer;
  }

  [[nodiscard]] std::size_t Size() const { return size_; }
  /// The buffer's stream must be current. Null when the buffer is empty.
  [[nodiscard]] T* Data() const {
    if (stream_ != nullptr) stream_->CheckCurrent("a buffer");
    return data_;
  }
  [[nodiscard]] std::span<T> Span() const { return {Data(), size_}; }
  /// For copies between devices, during which neither stream need be current.
  [[nodiscard]] T* Address() const { return data_; }

  /// Hands the buffer to another stream of the same device, without moving it. The caller must make
  /// that stream wait for the old one.
  void SetStream(Stream& stream) {
    if (stream_ != nullptr) stream_ = &stream;
  }

  void Zero() { Zero(0, size_); }
  void Zero(std::size_t first, std::size_t count) {
    if (count > 0) stream_->Fill(data_ + first, 0, count * sizeof(T));
  }
  void Upload(std::span<T const> values, std::size_t first = 0) {
    if (!values.empty()) stream_->Upload(data_ + first, values.data(), values.size_bytes());
  }
  /// Waits for the stream.
  void Download(std::span<T> values, std::size_t first = 0) const {
    if (!values.empty()) stream_->Download(values.data(), data_ + first, values.size_bytes());
  }
  [[nodiscard]] std::vector<T> ToHost() const {
    std::vector<T> values(size_);
    Download(values);
    return values;
  }

  /// Makes room for `size` items on `stream`. If it has to grow, the contents are lost.
  void Reserve(Stream& stream, std::size_t size) {
    if (stream_ == &stream && size <= size_) return;
    *this = {};
    *this = Buffer{stream, size};
  }
  /// Like `Reserve` on the same stream, but keeps the contents.
  void Grow(Stream& stream, std::size_t size) {
    if (size <= size_) return;
    Buffer larger{stream, size};
    if (size_ > 0) stream.CopyFrom(stream, larger.data_, data_, size_ * sizeof(T));
    Swap(larger);
  }

 private:
  void Swap(Buffer& other) noexcept {
    std::swap(stream_, other.stream_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

  Stream* stream_ = nullptr;
  T* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace shardwood
