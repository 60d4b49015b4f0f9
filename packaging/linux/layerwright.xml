<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-layerwright-project">
    <comment>Layerwright project</comment>
    <sub-class-of type="application/json"/>
    <icon name="layerwright"/>
    <glob pattern="*.lwproj"/>
  </mime-type>
</mime-info>
