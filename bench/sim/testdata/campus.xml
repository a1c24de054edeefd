<?xml version="1.0"?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <!-- The lab reaches the hall through the office, but the way back is a bypass. -->
  <zone id="campus" routing="Floyd">
    <zone id="lab" routing="Full">
      <cluster id="gpu" prefix="gpu" suffix=".lab" radical="7,1-2" speed="8Gf" core="2" bw="2GBps" lat="5us"
               bb_bw="1.5GBps" bb_lat="2us" bb_sharing_policy="FATPIPE" loopback_bw="8GBps" loopback_lat="1us"/>
      <cluster id="old" prefix="old" suffix=".lab" radical="1-3" speed="1Gf" bw="600MBps" lat="30us"
               sharing_policy="SHARED" limiter_link="500MBps" router_id="lab-exit"/>
      <link id="patch" bandwidth="1GBps" latency="20us" sharing_policy="SPLITDUPLEX"/>
      <zoneRoute src="gpu" dst="old" gw_src="gpugpu_router.lab" gw_dst="lab-exit"><link_ctn id="patch" direction="UP"/></zoneRoute>
    </zone>
    <zone id="office" routing="Dijkstra">
      <host id="desk" speed="4Gf,2Gf" pstate="1" core="2"/>
      <host id="printer" speed="1Mf"/>
      <router id="office-east"/>
      <router id="office-west"/>
      <link id="desk-cable" bandwidth="900MBps" latency="40us"/>
      <link id="printer-cable" bandwidth="700MBps" latency="60us" sharing_policy="FATPIPE"/>
      <link id="corridor" bandwidth="800MBps" latency="100us"/>
      <link id="usb" bandwidth="150MBps" latency="1us"/>
      <route src="desk" dst="office-west"><link_ctn id="desk-cable"/></route>
      <route src="printer" dst="office-east"><link_ctn id="printer-cable"/></route>
      <route src="office-west" dst="office-east"><link_ctn id="corridor"/></route>
      <bypassRoute src="desk" dst="printer"><link_ctn id="usb"/></bypassRoute>
    </zone>
    <zone id="hall" routing="Cluster">
      <host id="head" speed="2Gf"/>
      <link id="head-cable" bandwidth="1GBps" latency="10us" sharing_policy="SPLITDUPLEX"/>
      <host_link id="head" up="head-cable_UP" down="head-cable_DOWN"/>
      <cabinet id="rack" prefix="rack-" suffix="" radical="1-3" speed="2Gf" bw="750MBps" lat="25us"/>
      <router id="hall-exit"/>
      <backbone id="hall-switch" bandwidth="1.2GBps" latency="15us"/>
    </zone>
    <link id="fibre-west" bandwidth="1.25GBps" latency="300us"/>
    <link id="fibre-east" bandwidth="1.25GBps" latency="200us" sharing_policy="SPLITDUPLEX"/>
    <link id="radio" bandwidth="400MBps" latency="1ms"/>
    <zoneRoute src="lab" dst="office" gw_src="lab-exit" gw_dst="office-west"><link_ctn id="fibre-west"/></zoneRoute>
    <zoneRoute src="office" dst="hall" gw_src="office-east" gw_dst="hall-exit"><link_ctn id="fibre-east" direction="DOWN"/></zoneRoute>
    <bypassZoneRoute src="hall" dst="lab" gw_src="hall-exit" gw_dst="lab-exit"><link_ctn id="radio"/></bypassZoneRoute>
  </zone>
</platform>
