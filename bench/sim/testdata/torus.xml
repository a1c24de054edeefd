<?xml version="1.0"?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <cluster id="c" prefix="n" suffix="" radical="0-11" speed="1Gf" bw="1GBps" lat="15us"
           topology="TORUS" topo_parameters="4,3" limiter_link="2.5GBps"/>
</platform>
