/*
 * Read before every source file. Its macros win over the kernel's, and say in the plainest C what
 * those mean. With them, a driver can be read even where the kernel's headers are gone.
 */

/* What the compiler defines */
#define __KERNEL__ 1
#define __GNUC__ 12
#define __GNUC_MINOR__ 0
#define __x86_64__ 1
#define __SIZEOF_LONG__ 8
#define __SIZEOF_LONG_LONG__ 8
#define __CHAR_BIT__ 8
#define __has_attribute(x) 0
#define __has_builtin(x) 0
#define __has_feature(x) 0
#define __has_include(x) 0
#define __builtin_constant_p(x) 1
#define __builtin_choose_expr(condition, yes, no) ((condition) ? (yes) : (no))
#define __builtin_offsetof(type, member) __offset(type, member)
#define __attribute __attribute__
#define __extension__
#define __signed__ signed
#define __inline inline
#define __inline__ inline
#define __volatile__ volatile
#define __restrict
#define __typeof typeof
#define __typeof__ typeof
#define _Pragma(x)

/* Types and constants */
typedef unsigned char u8, __u8, uint8_t, bool;
typedef unsigned short u16, __u16, uint16_t, __le16, __be16;
typedef unsigned int u32, __u32, uint32_t, __le32, __be32;
typedef unsigned long u64, __u64, uint64_t, __le64, __be64, __aligned_u64, size_t, uintptr_t;
typedef signed char s8, __s8, int8_t;
typedef short s16, __s16, int16_t;
typedef int s32, __s32, int32_t;
typedef long s64, __s64, int64_t, ssize_t, loff_t;
#define NULL ((void *)0)
#define INT_MAX 0x7fffffff
#define UINT_MAX 0xffffffff
#define BIT(n) (1 << (n))
#define BIT_ULL(n) (1 << (n))
#define GENMASK(high, low) ((~0 >> (63 - (high))) & (~0 << (low)))
#define GENMASK_ULL(high, low) GENMASK(high, low)
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define offsetof(type, member) __offset(type, member)
#define offsetofend(type, member) (__offset(type, member) + sizeof(((type *)0)->member))
#define IS_ENABLED(option) (IS_BUILTIN(option) || IS_MODULE(option))
#define IS_BUILTIN(option) __is_one(option)
#define IS_MODULE(option) __is_one(option##_MODULE)
#define IS_REACHABLE(option) (__is_one(option) || __is_one(option##_MODULE))
#define __is_one(value) __is_one_of(value)
#define __is_one_of(value) __second_of(__comma_if_##value 1, 0)
#define __second_of(...) __second(__VA_ARGS__)
#define __second(first, second, ...) second
#define __comma_if_1 0,

#define _IOC(direction, type, number, size) __ioctl(direction, type, number, size)
#define _IO(type, number) _IOC(0, type, number, 0)
#define _IOW(type, number, argument) _IOC(1, type, number, sizeof(argument))
#define _IOR(type, number, argument) _IOC(2, type, number, sizeof(argument))
#define _IOWR(type, number, argument) _IOC(3, type, number, sizeof(argument))
#define _IOC_NR(command) ((command) & 0xff)
#define _IOC_TYPE(command) (((command) >> 8) & 0xff)
#define _IOC_SIZE(command) (((command) >> 16) & 0x3fff)
#define _IOC_DIR(command) (((command) >> 30) & 3)

/* Annotations */
#define __user __user
#define __packed __attribute__((packed))
#define __aligned(n) __attribute__((aligned(n)))
#define __force
#define __free(how)
#define __counted_by(member)
#define fallthrough

/* Declarations that say nothing of an interface */
#define _Static_assert(...)
#define static_assert(...)
#define BUILD_BUG_ON(x)
#define BUILD_BUG_ON_ZERO(x) 0
#define __EXPORT_SYMBOL(...)
#define EXPORT_SYMBOL(...)
#define EXPORT_SYMBOL_GPL(...)
#define MODULE_INFO(...)
#define __MODULE_INFO(...)
#define module_init(function)
#define module_exit(function)
#define __define_initcall(...)
#define TRACE_EVENT(...)
#define DEFINE_EVENT(...)
#define DECLARE_EVENT_CLASS(...)
#define SYSCALL_DEFINEx(count, name, ...) long sys##name(void)

/* Expressions whose value is that of an argument */
#define likely(x) (x)
#define unlikely(x) (x)
#define WARN_ON(x) (x)
#define WARN_ON_ONCE(x) (x)
#define READ_ONCE(x) (x)
#define WRITE_ONCE(x, value) ((x) = (value))
#define rcu_dereference(x) (x)
#define rcu_dereference_protected(x, condition) (x)
#define rtnl_dereference(x) (x)
#define no_free_ptr(x) (x)
#define array_index_nospec(index, size) min(index, (size) - 1)
#define min_t(type, a, b) min(a, b)
#define clamp(value, low, high) min(value, high)
#define clamp_t(type, value, low, high) min(value, high)
#define container_of(pointer, type, member) ((type *)__unknown(pointer))
#define u64_to_user_ptr(x) ((void __user *)(x))
#define FIELD_GET(mask, x) ((x) + 0)
#define FIELD_PREP(mask, x) ((x) + 0)
#define lower_32_bits(x) ((x) + 0)
#define upper_32_bits(x) ((x) + 0)
#define offset_in_page(x) ((x) & 0xfff)
#define rcu_assign_pointer(x, value) ((x) = (value))
#define array_size(count, size) ((count) * (size))
#define size_add(a, b) ((a) + (b))
#define size_mul(count, size) ((count) * (size))
#define check_mul_overflow(a, b, result) __unknown(*(result) = (a) * (b))
#define check_add_overflow(a, b, result) __unknown(*(result) = (a) + (b))
#define struct_size(pointer, member, count) __counted((pointer)->member, count)
#define flex_array_size(pointer, member, count) __counted((pointer)->member, count)
#define XA_STATE(name, array, index) __auto_type name = xa_load(array, index)
#define CLASS(kind, name) __auto_type name = __class_##kind

/* Netlink */
#define GENL_REQ_ATTR_CHECK(info, type) (!(info)->attrs[type])
#define NL_REQ_ATTR_CHECK(extack, nest, table, type) (!(table)[type])
#define nla_for_each_attr(each, head, length, rest) for (each = __each(head);;)
#define nla_for_each_nested(each, nest, rest) for (each = __each(nest);;)
#define nla_for_each_attr_type(each, type, head, length, rest) for (each = __each(head, type);;)
#define nla_for_each_nested_type(each, type, nest, rest) for (each = __each(nest, type);;)
#define nlmsg_for_each_attr(each, message, header, rest) for (each = __each(message);;)

#include <generated/autoconf.h>
#include <linux/kconfig.h>
#include <linux/compiler_types.h>
