<?xml version="1.0"?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <zone id="internet" routing="Vivaldi">
    <peer id="a" coordinates="0 0 1" speed="1Gf" bw_in="100Mbps" bw_out="20Mbps"/>
    <peer id="b" coordinates="3 4 0.5" speed="1Gf" bw_in="50Mbps" bw_out="50Mbps"/>
    <peer id="c" coordinates="-20 7.5 2" speed="1Gf" bw_in="10Mbps" bw_out="80Mbps"/>
    <peer id="d" coordinates="9 -30 0" speed="1Gf" bw_in="1Gbps" bw_out="1Gbps"/>
  </zone>
</platform>
