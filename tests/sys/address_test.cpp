#include <set>
#include <unordered_set>

#include "support/common.hpp"

namespace test {
namespace {

TEST(Addresses, ParseAsPeopleTypeThemAndPrintOneWay) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"7000", "127.0.0.1:7000"},
      {":7000", "127.0.0.1:7000"},
      {"*:7000", "0.0.0.0:7000"},
      {" 10.1.2.3 : 80\r\n", "10.1.2.3:80"},
      {"LocalHost:7000", "localhost:7000"},
      {"[::1]:7000", "[::1]:7000"},
      {"[0:0::AB]:65535", "[::ab]:65535"},
      {"[fe80::1%lo]:1", "[fe80::1%1]:1"},
      {"unix:/Some/Path", "unix:/Some/Path"},
      {"UNIX: @Name ", "unix:@Name"},
      {"unix \r\n:1", "unix:1"},
      {"unix : /a:b", "unix:/a:b"},
      {"unix:" + std::string(107, 'x'), "unix:" + std::string(107, 'x')}};
  for (const auto& [typed, printed] : cases) {
    EXPECT_EQ(fmt::format("{}", Address(typed)), printed);
    EXPECT_EQ(Address(typed), Address(printed));
  }
}

TEST(Addresses, ABadOneNamesTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "empty"},
      {"host:70000", "0 to 65535"},
      {"-1", "0 to 65535"},
      {"host:http", "0 to 65535"},
      {"::1:7000", "needs brackets"},
      {"[::1]", "[ADDRESS]:PORT"},
      {"[1.2.3.4]:1", "not an IPv6 address"},
      {"[fe80::1%nothing]:1", "not a network interface"},
      {"localhost", "port is missing"},
      {"127.0.0.1:", "port is missing"},
      {"127.1:80", "four numbers"},
      {"0x7f000001:80", "four numbers"},
      {"256.0.0.1:80", "four numbers"},
      {"a b:80", "only letters"},
      {"/tmp/socket", "unix:PATH"},
      {"http://host:80", "write HOST:PORT"},
      {"unix:@", "unix:@NAME"},
      {"unix:" + std::string(108, 'x'), "107 bytes"},
      {std::string("1\0:1", 4), "NUL"},
      {std::string(255, 'x') + ":1", "254 characters"},
      {std::string(100'000, '1'), "too long"}};
  for (const auto& item : cases) {
    EXPECT_TRUE(contains(message_of<std::invalid_argument>([&] { return Address(item.first); }),
                         item.second));
  }
}

TEST(Addresses, HavePartsAndWorkAsKeys) {
  const Address address = "[::1]:80";
  EXPECT_EQ(address.family(), Address::Family::ipv6);
  EXPECT_EQ(address.host(), "::1");
  EXPECT_EQ(address.with_port(81).port(), 81);
  EXPECT_EQ(Address("unix:a").with_port(81), "unix:a");
  EXPECT_EQ(to_string(Address()), "");
  EXPECT_EQ((std::set<Address>{"80", "127.0.0.1:80", "81", "a:80", "b:80"}).size(), 4U);
  EXPECT_EQ((std::unordered_set<Address>{"80", "127.0.0.1:80", "81", "a:80", "A:80"}).size(), 3U);
  EXPECT_EQ(Address("localhost:1").resolve(), (std::vector<Address>{"1", "[::1]:1"}));
}

TEST(Addresses, CanBeMadeFromAHostAndAPort) {
  EXPECT_EQ(Address(" Example.com ", 80), "example.com:80");
  EXPECT_EQ(Address("::1", 80), "[::1]:80");
  EXPECT_EQ(Address("[::1]", 80), "[::1]:80");
  EXPECT_EQ(Address("", 0), "127.0.0.1:0");
  for (const char* host : {"a:1", "unix", "unix:a", "[::1]:1"})
    EXPECT_THROW(Address(host, 80), std::invalid_argument) << host;
}

TEST(Inputs, TakeOnlyWhatIsWhole) {
  Input in("one\r\n\ntwo\nabcde\r");
  EXPECT_EQ(in.take_line(), "one");
  EXPECT_EQ(in.take_line(), "");
  EXPECT_EQ(in.take_line(), "two");
  EXPECT_EQ(in.take_line(), std::nullopt);
  EXPECT_EQ(in.take(7), std::nullopt);
  EXPECT_EQ(in.take(2), "ab");
  EXPECT_EQ(in.take_all(), "cde\r");
  EXPECT_TRUE(in.empty());
}

TEST(Unmapping, GivesTheIpv4AddressWithinAMappedOneAndLeavesAnyOther) {
  EXPECT_EQ(Address("[::ffff:1.2.3.4]:80").unmapped(), Address("1.2.3.4:80"));
  for (const Address other : {"1.2.3.4:80", "[::1]:80", "[::1.2.3.4]:80", "name:80", "unix:@x"}) {
    EXPECT_EQ(other.unmapped(), other);
  }
}

}  // namespace
}  // namespace test
