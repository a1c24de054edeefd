<?xml version="1.0"?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <cluster id="c" prefix="n" suffix="" radical="0-15" speed="1Gf" bw="1GBps" lat="8us"
           topology="DRAGONFLY" topo_parameters="2,3;2,1;2,2;2" limiter_link="4GBps"/>
</platform>
